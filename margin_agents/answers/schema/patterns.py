"""A schema's patterns, which are ECMA's and may come from anyone. None can run for long."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

import regex
from pydantic_core import SchemaError, SchemaValidator, core_schema

from margin_agents.errors import InputError

SECONDS = 0.02
LONGEST_REPEAT = 10_000


@lru_cache(maxsize=1024)
def matcher(pattern: str) -> Callable[[str], bool]:
    """Rust's engine takes linear time. Look-around needs another, which counts as no match if slow."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except (SchemaError, ValueError):
        pass
    try:
        if _repeats(pattern) > LONGEST_REPEAT:  # Compiling it would write them all out.
            raise regex.error("it repeats too often")
        compiled = regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise InputError(f"schema= has the pattern {pattern[:80]!r}, which can't be used: {error}.") from None

    def matches(text: str) -> bool:
        try:
            return bool(compiled.search(text, timeout=SECONDS))
        except TimeoutError:
            return False

    return matches


def _repeats(pattern: str) -> int:
    count = 1
    for least in regex.findall(r"\{(\d{1,9})", pattern):
        count = min(count * max(int(least), 1), LONGEST_REPEAT + 1)
    return count


@cache
def with_safe_patterns(checker: Any) -> Any:
    """Make a jsonschema validator class that matches with `matcher`."""
    from jsonschema import ValidationError, validators

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not matcher(wanted)(value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def pattern_properties(validator: Any, wanted: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        for source, inner in wanted.items() if isinstance(value, dict) else ():
            for key in filter(matcher(source), value):
                yield from validator.descend(value[key], inner, path=key, schema_path=source)

    def additional(validator: Any, wanted: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        patterns = list(map(matcher, schema.get("patternProperties", ())))
        if isinstance(value, dict):
            rest = {
                key: field for key, field in value.items() if not any(matches(key) for matches in patterns)
            }
            declared = {"properties": schema.get("properties", {})}
            yield from checker.VALIDATORS["additionalProperties"](validator, wanted, rest, declared)

    own = {"pattern": pattern, "patternProperties": pattern_properties, "additionalProperties": additional}
    return validators.extend(checker, own)  # type: ignore[no-untyped-call]
