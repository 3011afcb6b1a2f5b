"""The word lists in lexicon.toml, keyed by stem."""

import functools
import re
import tomllib
from importlib import resources

MAX_PHRASE_WORDS = 3
_DERIVED = re.compile(r"(?<=.{4})(?:ation|at|ion|ment|anc|enc|ant|ent|al|ity|ly|abl|iv)$")
_NOT_NEGATIONS = ("under", "unif", "union", "uniq", "unit", "univ", "unix", "until", "uncl")


class Lexicon:
    def __init__(self, lists: dict[str, str]) -> None:
        def keys(words: str) -> list[str]:
            return list(map(key_of, words.split()))

        self.concepts: dict[str, tuple[str, bool]] = {}  # a word's concept, and whether the word negates it
        for line in lists["synonyms"].splitlines():
            same, _, opposite = map(keys, line.partition("/"))
            self.concepts |= {word: (same[0], word in opposite) for word in same + opposite}
        self.contrasts: list[set[str]] = []  # of concepts
        for line in lists["contrasts"].splitlines():
            self.contrasts.append({self.concepts.setdefault(key, (key, False))[0] for key in keys(line)})
        self.stop_words = set(keys(lists["stop_words"])) - self.concepts.keys()
        self.vague = set(keys(lists["vague"]))
        self.qualifiers = set(keys(lists["qualifiers"]))
        self.loose = {self.concept(key)[0] for key in keys(lists["loose"])}
        self.pleasantries = {self.concept(key)[0] for key in keys(lists["pleasantries"])}
        # These are matched as written: the stem of "noted" is "not".
        self.negators = set(lists["negators"].split())
        self.tentative = set(lists["tentative"].split())
        pairs = lists["stop_word_contrasts"].splitlines()
        self.stop_word_contrasts = {frozenset(pair.split()) for pair in pairs}

    def knows(self, key: str) -> bool:
        return key in self.concepts or key in self.stop_words or key in self.vague

    def concept(self, key: str) -> tuple[str, bool]:
        """What a stem stands for, and whether it negates that."""
        if key not in self.concepts and key.startswith("un") and not key.startswith(_NOT_NEGATIONS):
            concept, negates = self.concepts.get(key[2:], (key[2:], False))
            return concept, not negates
        return self.concepts.get(key, (key, False))


@functools.lru_cache(maxsize=8192)
def stem(word: str) -> str:
    """A lower-case word without its inflection. Crude, but the same for each form of most words."""
    if len(word) > 4 and word.endswith(("ies", "ied")):
        word = word[:-3] + "y"
    elif len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is", "news")):
        word = word[:-1]
    for suffix in ("ing", "ed"):
        base = word.removesuffix(suffix)
        if base != word and not word.endswith("eed") and not set(base).isdisjoint("aeiouy"):
            word = base + "e" if len(base) < 3 and base not in ("go", "do", "be") else base
            break
    if word in ("note", "not") or len(word) < 4:
        return word
    word = word.removesuffix("e")
    return word[:-1] if word[-1] == word[-2] and len(word) > 3 and word[-1] not in "fs" else word


def root(word: str) -> str:
    """What "violates" shares with "violation", and "connect" with "reconnect"."""
    bare = stem(word)
    return _DERIVED.sub("", bare.removeprefix("re") if len(bare) > 5 else bare)


def key_of(phrase: str) -> str:
    return " ".join(map(stem, phrase.replace("_", " ").split()))


@functools.cache
def lexicon() -> Lexicon:
    text = resources.files(__package__).joinpath("lexicon.toml").read_text(encoding="utf-8")
    return Lexicon(tomllib.loads(text))
