"""What a user's message says, apart from what a harness has added to it."""

import re
from typing import Literal

Answer = Literal["yes", "no", "other"]

_TAGS = (
    "system[-_]reminder|environment_(?:context|details)|user_instructions|instructions(?<=(?-i:INSTRUCTIONS))"
    "|user_info|project_(?:instructions|layout)|ide_(?:opened_file|selection)|local-command-caveat|current_time"
)
_BLOCK = re.compile(rf"<({_TAGS})(?: [^<>\n]{{0,200}})?>(?:.*?</\1>|(.*+))", re.DOTALL | re.IGNORECASE)
_PASTED_FILE = re.compile(
    r"\W{0,8}(?:(?:contents? of|instructions (?:from|in)) \S{0,200}?)?(?:AGENTS|CLAUDE|GEMINI)\.md\b"
    r"(?: instructions\b.*| \(.*|\W*)(?:\n|\Z)",
    re.IGNORECASE,
)
_LAST_RULE_OR_GAP = re.compile(r"(?s:.*)\n(?:-{3,}|={3,}|```)\n|(?s:.*)\n\n")

_LONGEST_ANSWER = 120
_NOT_REALLY_NO = re.compile(r"\b(?:no (?:problem|worries|objections?)|why not|can'?t wait|don'?t mind)\b")
_NO = re.compile(
    r"\b(?:no|nope|nah|not|never|don'?t|wait|stop|hold (?:on|off)|rather|changed my mind|second thoughts?"
    r"|(?:forget|leave|keep|skip) (?:it|that|them)|nevermind)\b|n't\b"
)
_YES = re.compile(
    r"\b(?:y|yes|yeah|yep|yup|sure|ok|okay|alright|all right|fine|correct|confirm(?:ed)?|agreed?|approved?"
    r"|affirmative|absolutely|definitely|certainly|of course|by all means|proceed|continue|perfect|great|lgtm"
    r"|go (?:ahead|on|for it)|please do|do (?:it|that|so)|(?:sounds|looks|all) good|that works|works for me"
    r"|that(?:'s| is) right)\b"
)
_RESERVATION = re.compile(r"\?|\d|\b(?:but|instead|except|unless|if|first|also|only)\b")


def own_words(text: str, *, followed: bool = False) -> str:
    """The text without a harness's blocks. If `followed` by another, a pasted AGENTS.md goes too."""
    bare = _BLOCK.sub(lambda found: "" if found[2] is None else found[0], text) if "<" in text else text
    if heading := _PASTED_FILE.match(bare := bare.strip()):
        if followed:
            return ""
        if "</INSTRUCTIONS>" in text:
            return bare[heading.end() :].strip()
    return bare


def request_in(text: str) -> str:
    """Nothing marks where a pasted file ends, so this guesses: at its last rule, fence or blank line."""
    pasted = _PASTED_FILE.match(text) and _LAST_RULE_OR_GAP.match(text)
    return text[pasted.end() :].strip() if pasted else text


def answer_in(text: str) -> Answer:
    """Whether a short English reply plainly agrees or declines."""
    if len(text) > _LONGEST_ANSWER:
        return "other"
    plain = _NOT_REALLY_NO.sub("yes", text.lower().replace("’", "'"))
    if _NO.search(plain):
        return "no"
    return "yes" if _YES.search(plain) and not _RESERVATION.search(plain) else "other"
