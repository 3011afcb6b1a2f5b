"""Lists the graders, and reads one from its spec in a task file, an option or a program."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from surefoot import jsonio, terminal
from surefoot.errors import InputError
from surefoot.evaluation.graders import Command, Contains, Exact, Grader, Json, Python, Regex, Set
from surefoot.evaluation.judge import Judge
from surefoot.files import column_key, open_source
from surefoot.files.yaml_files import yaml_as_written
from surefoot.text import shorten, suggestion

# A grader's `type` is its class's name.
_CLASSES: list[type[Grader]] = [Exact, Contains, Regex, Json, Set, Command, Python, Judge]
GRADERS = {grader.__name__.lower(): grader for grader in _CLASSES}
# What follows the colon in the short form, `command: make test`.
_MAIN_OPTION = {"command": "command", "python": "function", "judge": "rubric"}


def read_grader(given: Any, here: Path, judge_model: str | None) -> Grader:
    """Raises ValueError."""
    options = _options(given)
    implied = (kind for kind, option in _MAIN_OPTION.items() if option in options)
    if not (named := options.pop("type", None) or next(implied, None)):
        raise ValueError(f"its grader needs a `type`, one of: {', '.join(GRADERS)}")
    if (kind := column_key(str(named))) not in GRADERS:
        raise ValueError(f"there is no grader {shorten(kind, 40)!r}. {suggestion(kind, GRADERS)[:-1]}")
    if kind == "judge" and not options.get("model"):
        options["model"] = judge_model
    if kind == "command":
        options["here"] = here
    try:
        return GRADERS[kind].model_validate(options, context=here)
    except ValidationError as error:
        raise ValueError(f"the {kind} grader {explain(error, GRADERS[kind])}") from None


def named_grader(given: Any, judge_model: str | None, encoding: str | None = None) -> Grader:
    """From an option, which may also name a YAML or JSON file that holds one."""
    here = Path.cwd()
    if isinstance(given, Path) or (isinstance(given, str) and _names_a_file(given)):
        here, given = Path(given).absolute().parent, read_document(Path(given), encoding)
    try:
        return read_grader(given, here, judge_model)
    except ValueError as error:
        raise InputError(f"Cannot use the grader: {error}.") from None


def read_document(path: Path, encoding: str | None = None) -> Any:
    with open_source(path, encoding) as source:
        documents = [each for each in yaml_as_written(source) if each is not None]
    for note in source.notes:
        terminal.note(note)
    if len(documents) != 1:
        raise InputError(f"{path} must hold one YAML or JSON document, not {len(documents)}.")
    return documents[0]


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """The first fault, to follow the name of what has it. A misspelt option explains a missing one."""
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    name = shorten(".".join(map(str, first["loc"])), 60)
    if first["type"] == "extra_forbidden":
        known = [name for name, about in model.model_fields.items() if not about.exclude]
        return f"has no option {name!r}" + (f". {suggestion(name, known)[:-1]}" if known else "")
    if first["type"] == "missing":
        return f"needs `{name}`"
    return f"has a bad {f'`{name}`' if name else 'option'}: {first['msg'].removeprefix('Value error, ')}"


def _names_a_file(text: str) -> bool:
    named = column_key(text.partition(":")[0]) in GRADERS
    return not named and text.lower().endswith((".yaml", ".yml", ".json"))


def _options(given: Any) -> dict[str, Any]:
    if callable(given):
        return {"type": "python", "function": given}
    if isinstance(given, str) and given.lstrip().startswith("{"):
        try:
            given = jsonio.loads(given)
        except ValueError:
            raise ValueError("its grader begins with { but is not valid JSON") from None
    if isinstance(given, Mapping):
        options = {column_key(str(name)): value for name, value in given.items()}
        for kind, option in _MAIN_OPTION.items():
            if kind in options and "type" not in options:
                options |= {"type": kind, option: options.pop(kind)}
        return options
    if not isinstance(given, str):
        raise ValueError("a grader is a name, or a mapping with a `type`")
    kind, _, rest = map(str.strip, given.partition(":"))
    if rest and column_key(kind) in GRADERS.keys() - _MAIN_OPTION:
        raise ValueError(f"nothing follows `{kind}:`. Put the value under `expected`")
    return {"type": kind} | ({_MAIN_OPTION.get(column_key(kind), ""): rest} if rest else {})
