"""A call to an unknown tool, or with arguments that break the tool's JSON Schema."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from surefoot import jsonio
from surefoot.protocols.tools import Tool
from surefoot.protocols.values import as_object, json_text
from surefoot.records import Finding
from surefoot.steadying.context import Action, Context
from surefoot.text import shorten

if TYPE_CHECKING:
    from jsonschema import ValidationError

NAME = "schema"
_ERRORS = 3
_PATTERN_SECONDS = 0.05
_RULE_CHARACTERS = 200


def check(context: Context, actions: Sequence[Action]) -> Iterator[Finding]:
    for action in actions:
        name = action.call.name
        if tool := context.tools.get(name):
            for advice in _violations(tool, action):
                yield Finding(NAME, name, advice, procedure=advice)
        elif context.tools and "" not in context.tools and context.is_complete:
            near = difflib.get_close_matches(name[:100], context.tools, n=1)
            advice = "Call only the tools that are listed" + (f", such as {near[0]}." if near else ".")
            yield Finding(NAME, shorten(name, 100), advice, procedure=advice)


def _violations(tool: Tool, action: Action) -> list[str]:
    """Each is worded from the schema alone, so it holds nothing of the conversation."""
    call = action.call
    if tool.schema and call.broken:
        return [f"Give {tool.name} its arguments as one valid JSON object."]
    if tool.schema is None or not (action.native or isinstance(call.arguments, dict)):
        return []
    try:
        errors = _validator(jsonio.dumps(tool.schema)).iter_errors(call.arguments)
        violations = (error for error in errors if _is_violation(error, action))
        return [_advice(tool, error) for error in islice(violations, _ERRORS)]
    except Exception:  # the schema is a provider's own dialect, refers elsewhere, or has too slow a pattern
        return []


@lru_cache(maxsize=1024)
def _validator(schema: bytes) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    parsed = jsonio.loads(schema)
    # With a registry of its own, it never fetches a `$ref`.
    draft = validators.validator_for(parsed, Draft202012Validator)
    return validators.extend(draft, {"pattern": _pattern})(parsed, registry=Registry())


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """Python's own `re` could backtrack for hours on a model's text, and stall every thread meanwhile."""
    import regex
    from jsonschema import ValidationError

    if isinstance(instance, str) and not regex.search(pattern, instance, timeout=_PATTERN_SECONDS):
        yield ValidationError("")


def _is_violation(error: ValidationError, action: Action) -> bool:
    if error.instance is None and as_object(error.schema).get("nullable"):  # OpenAPI's word
        return False
    if error.validator == "required" and not isinstance(error.validator_value, list):  # draft 3's
        return False
    return action.whole or bool(error.path)


def _advice(tool: Tool, error: ValidationError) -> str:
    declared = json_text(tool.schema)
    path = [key for key in error.absolute_path if isinstance(key, str) and json_text(key) + ":" in declared]
    where, rule = ".".join(path), error.validator_value
    within = f" in {where}" if where else ""
    if error.validator == "required":
        demand = f"always give {_listed(rule)}{within}"
    elif error.validator == "additionalProperties":
        demand = f"give only {_listed(as_object(error.schema).get('properties')) or 'no arguments'}{within}"
    elif error.validator == "enum":
        demand = f"{where} must be one of {_listed(rule)}"
    elif error.validator == "type":
        demand = f"{where or 'the arguments'} must be of type {_listed(rule, ' or ')}"
    else:
        demand = f"{where or 'the arguments'} must satisfy {json_text({error.validator: rule})}"
    return f"When you call {tool.name}, {shorten(demand, _RULE_CHARACTERS)}."


def _listed(items: Any, separator: str = ", ") -> str:
    return items if isinstance(items, str) else separator.join(map(str, items or ()))
