"""Keys in the text of ordinary files. The models see a stand-in for each, which their edits may use."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

MARK = "__SECRET_"
_ASSIGNED = re.compile(
    r"""(?i: passw(?:or)?d | passphrase | (?<![a-z])(?:pass|pwd) | secret(?:_?key)? | credentials?
      | (?P<weak>key|token|auth|salt|dsn) )
    ["'\]]{0,2}\ *(?::\ *[\w\[\]|&'\ ]{1,30}?(?==))? (?::=|=>|[:=,>])\ *
    (?= [rbu]?(?P<quote>["'`])(?P<quoted>(?:(?!(?P=quote)).){4,500})(?P=quote)
      | (?P<bare>[^\s"'`<(\[{$=][^\s"'`<]{3,500}) )""",
    re.X,
)
"""The value is only looked at, since one that is no key may hold the next assignment."""
_SHAPES = re.compile(
    r"""(?<![\w-])(?: (?:sk|pk|rk|xox[a-z]|glpat|pypi)[-_](?=[\w-]{0,200}[\dA-Z])[\w-]{16,}
      | (?:gh[pousr]|github_pat|hf|npm|gsk|whsec)_(?=\w{0,200}[\dA-Z])\w{20,}
      | A[KS]IA[A-Z\d]{16} | AIza[\w-]{30,} | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]* )
    | (?:(?<=Bearer\ )|(?<=Basic\ ))(?=[\w.~+/-]{0,200}\d)[\w.~+/-]{12,}=*
    | (?<=hooks\.slack\.com/services/)[\w/]+""",
    re.X | re.A,
)
_IN_ADDRESS = re.compile(r"://[^/\s:@]{0,200}:([^/\s{$][^/\s]{0,200})@")
_KEY_BLOCK = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.{0,20000}?)(?:-----END|\Z)", re.S)
_LONG_WORD = re.compile(r"(?<![\w+/-])[\w+/-]{30,}=*", re.A)
_BESIDE_A_CUT = re.compile(r"""[^\s"'.=]{4,200}(?=\.\.\.)|(?<=\.\.\.)[^\s"'.,)]{4,}""")
_CODE = re.compile(r"[A-Za-z_]\w*[.(\[].*|[A-Za-z_]+\d{0,3}[,;:)]*")
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.I)


class Masks:
    """From the start, it knows the keys of the environment and of the project's .env files."""

    def __init__(self, root: Path) -> None:
        self._tag = f"{MARK}{secrets.token_hex(2)}_"
        self._stand_ins: dict[str, str] = {}
        self._known = {value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}
        for path in filter(Path.is_file, root.glob(".env*")):
            with suppress(OSError):
                self.learn(path.read_text("utf-8", "replace"), is_code=False)

    def __len__(self) -> int:
        return len(self._stand_ins)

    def learn(self, text: str, *, is_code: bool = True) -> None:
        """From now on, hide this text's keys wherever they stand, as in a passage or a test's output."""
        self._known.update(text[span] for span in _keys_in(text, is_code))

    def hide(self, text: str, *, is_code: bool = True) -> str:
        """In code, a value without quotes is mostly a variable. In settings, it is the key itself."""
        self.learn(text, is_code=is_code)
        return self._without(text, _keys_in(text, is_code))

    def hide_in_output(self, text: str) -> str:
        """A test may print a file of settings, and its runner may cut a key short."""
        self.learn(text)
        settings = (span for span in _keys_in(text, is_code=False) if text[span] in self._known)
        keys = "\n".join(filter(_is_distinct, self._known.copy()))
        pieces = (slice(*found.span()) for found in _BESIDE_A_CUT.finditer(text) if found[0] in keys)
        return self._without(text, [*_keys_in(text, is_code=True), *settings, *pieces])

    def _without(self, text: str, found_keys: Iterable[slice]) -> str:
        spans = list(found_keys)
        for value in filter(_is_distinct, self._known.copy()):
            spans += (slice(*found.span()) for found in re.finditer(re.escape(value), text))
        pieces, end = list[str](), 0
        for span in sorted(spans, key=lambda span: (span.start, -span.stop)):
            if span.stop > end and self._tag not in text[span]:
                value = text[max(span.start, end) : span.stop]
                stand_in = self._stand_ins.setdefault(value, f"{self._tag}{len(self._stand_ins) + 1}__")
                pieces += text[end : span.start], stand_in
                end = span.stop
        return "".join([*pieces, text[end:]])

    def restore(self, text: str) -> str:
        for value, stand_in in self._stand_ins.copy().items() if self._tag in text else ():
            text = text.replace(stand_in, value)
        return text


def _keys_in(text: str, is_code: bool) -> Iterator[slice]:
    """No key spans two lines, so hiding keeps the lines' numbers."""
    for found in _ASSIGNED.finditer(text):
        group = "quoted" if found["quoted"] else "bare"
        value, is_listed = found[group], "," in text[found.start() : found.start(group)]
        is_variable = group == "bare" and is_code and _CODE.fullmatch(value)
        # A key or a token is as often a table's or a parser's, and a comma may only part two arguments.
        is_plain = (found["weak"] or is_listed) and not re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])\S{12,}", value)
        if not (is_variable or is_plain):
            yield slice(*found.span(group))
    yield from (slice(*found.span()) for found in _SHAPES.finditer(text))
    yield from (slice(*found.span(1)) for found in _IN_ADDRESS.finditer(text))
    yield from (slice(*found.span()) for found in _LONG_WORD.finditer(text) if _is_random(found[0]))
    for block in _KEY_BLOCK.finditer(text):
        for line in re.compile(r"[A-Za-z\d+/]{16,}=*|[A-Za-z\d+/]+=+").finditer(text, *block.span(1)):
            yield slice(*line.span())


def _is_random(word: str) -> bool:
    """Names and paths change between capitals, small letters and digits far less often than chance does."""
    runs = re.findall(r"[A-Z][a-z]{2,}|[A-Z]+|[a-z]+|\d+", word)
    return len(runs) > len(word) / 3 and all(re.search(sort, word) for sort in ("[A-Z]", "[a-z]", r"\d"))


def _is_distinct(value: str) -> bool:
    """A password such as "postgres" is hidden only where it is set, or the word would be gone everywhere."""
    return "\n" not in value and (
        len(value) >= 20 or (len(value) >= 6 and not re.fullmatch(r"[A-Za-z_ -]+|\d+", value))
    )
