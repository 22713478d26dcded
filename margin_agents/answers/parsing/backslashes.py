r"""Models often write a path or LaTeX into a JSON string as it is, and JSON reads `\t` in it as a tab."""

import json
import re
from contextlib import suppress

_ESCAPE = re.compile(r"""\\(?:u[0-9a-fA-F]{4}|.)|\"""", re.S)
_HARDLY_MEANT = re.compile(r'\\[bf][a-z]++\{|"[C-H]:(?:\\[bfnrt][\w.-]++)++"')
_CONTROLS = {r"\b", r"\f", r"\n", r"\r", r"\t"}
_PLAIN = {r"\\", r"\"", r"\'", r"\/", '"'}


def _strays(escapes: set[str]) -> set[str]:
    """Pick the escapes that JSON doesn't have."""
    return {escape for escape in escapes - _CONTROLS - _PLAIN if len(escape) == 2}


def has_strays(source: str) -> bool:
    """Say whether the text shows that its writer doesn't escape backslashes."""
    return bool(_strays(set(_ESCAPE.findall(source))))


def check_controls(source: str) -> None:
    r"""Raise `ValueError` for `\frac{` and `"C:\temp"`, which are valid JSON for what nobody means."""
    if _HARDLY_MEANT.search(source.replace("\\\\", "/")):
        raise ValueError("a backslash may be meant as one")


def mended_string(body: str, *, is_unescaped: bool) -> str:
    """Write what stood between quotes as a JSON string. Raises `ValueError` if it could mean two things."""
    escapes = set(_ESCAPE.findall(body))
    if not is_unescaped:
        check_controls(f'"{body}"')
        return _quoted(body, keeps_backslashes=False)
    strays = _strays(escapes)
    is_path = body[1:3] == ":\\" and body[0].isalpha() and body[3:4] not in ("n", "t")
    has_commands = any(escape[1].isalpha() for escape in strays)
    is_clear = is_path or not escapes & _CONTROLS or (has_commands and r"\n" not in escapes)
    if not is_clear or (strays and r"\\" in escapes):
        raise ValueError("a backslash may be meant as one")
    return _quoted(body, keeps_backslashes=r"\\" not in escapes)


def short_string(body: str) -> str:
    """Read the string of a short answer, which has no tab or other control character but a line break."""
    others = set(_ESCAPE.findall(body)) - {r"\n"}
    is_unescaped = bool(_strays(others) or others & _CONTROLS) or any(
        map(body.__contains__, (r"\neq", r"\nabla"))
    )
    with suppress(ValueError):
        return str(json.loads(_quoted(body, keeps_backslashes=is_unescaped), strict=False))
    return body


def _quoted(body: str, *, keeps_backslashes: bool) -> str:
    def mended(found: re.Match[str]) -> str:
        if keeps_backslashes and found[0] not in _PLAIN and len(found[0]) == 2:
            return f"\\{found[0]}"
        return {r"\'": "'", '"': r"\""}.get(found[0], found[0])

    return f'"{_ESCAPE.sub(mended, body)}"'
