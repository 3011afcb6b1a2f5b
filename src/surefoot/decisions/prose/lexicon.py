"""The word lists in lexicon.toml, keyed by stem."""

from __future__ import annotations

import functools
import re
import tomllib
from dataclasses import dataclass
from importlib import resources

MAX_PHRASE_WORDS = 3
_DERIVED = re.compile(r"(?<=.{4})(?:ation|at|ion|ment|anc|enc|ant|ent|al|ity|ly|abl|iv)$")
_NOT_NEGATIONS = ("under", "unif", "union", "uniq", "unit", "univ", "unix", "until", "uncl")


@dataclass(frozen=True, slots=True)
class Lexicon:
    light: frozenset[str]
    weak: frozenset[str]
    qualifiers: frozenset[str]  # ideas
    negators: frozenset[str]
    tentative: frozenset[str]
    ideas: dict[str, tuple[str, bool]]  # a word's idea, and whether the word negates it
    contrasts: tuple[frozenset[str], ...]  # of ideas
    light_contrasts: frozenset[frozenset[str]]

    def knows(self, key: str) -> bool:
        return key in self.ideas or key in self.light or key in self.weak

    def idea(self, key: str) -> tuple[str, bool]:
        """What a stem stands for, and whether it negates that."""
        if key not in self.ideas and key.startswith("un") and not key.startswith(_NOT_NEGATIONS):
            idea, negates = self.ideas.get(key[2:], (key[2:], False))
            return idea, not negates
        return self.ideas.get(key, (key, False))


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
    lists = tomllib.loads(resources.files(__package__).joinpath("lexicon.toml").read_text(encoding="utf-8"))
    ideas: dict[str, tuple[str, bool]] = {}
    for line in lists["synonyms"].splitlines():
        same, _, opposite = (list(map(key_of, side.split())) for side in line.partition("/"))
        ideas |= {word: (same[0], word in opposite) for word in same + opposite}
    contrasts = []
    for line in lists["contrasts"].splitlines():
        members = map(key_of, line.split())
        contrasts.append(frozenset(ideas.setdefault(key, (key, False))[0] for key in members))

    def keys(name: str) -> frozenset[str]:
        return frozenset(map(key_of, lists[name].split()))

    light = keys("light") - ideas.keys()
    pairs = frozenset(frozenset(line.split()) for line in lists["light_contrasts"].splitlines())
    # Negators are matched as written: the stem of "noted" is "not".
    negators, tentative = (frozenset(lists[name].split()) for name in ("negators", "tentative"))
    return Lexicon(
        light, keys("weak"), keys("qualifiers"), negators, tentative, ideas, tuple(contrasts), pairs
    )
