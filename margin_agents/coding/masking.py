"""Keys in the text of ordinary files. The models see a stand-in for each, which their edits may use."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from margin_agents.coding.finding.roles import role_of
from margin_agents.coding.finding.selection import LONGEST_FILE

_MARK = "__SECRET_"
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
    """This has one task's keys and their stand-ins. It begins with the environment's and .env files'."""

    def __init__(self, root: Path) -> None:
        code = secrets.token_hex(2)
        self._tag = f"{_MARK}{code}_"
        self._like_a_stand_in = re.compile(rf"(?:{_MARK}|(?i:SECRET_{code}))\w*")
        self._stand_ins: dict[str, str] = {}
        self._as_written: dict[str, str] = {}
        """A model may move a key to where it no longer looks like one, so its own lines are kept."""
        self._known = {value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}
        for path in filter(Path.is_file, root.glob(".env*")):
            with suppress(OSError):
                self.learn(path.read_text("utf-8", "replace"), is_code=False)

    def __len__(self) -> int:
        return len(self._stand_ins)

    def learn(self, text: str, *, is_code: bool = True) -> None:
        """From now on, hide this text's keys wherever they stand, as in a passage or a test's output."""
        self._known.update(text[span] for span in _keys_in(text, is_code))

    def learn_files(self, contents: Mapping[str, bytes]) -> None:
        """Tests can read, and so print, the keys of files that were never sent."""
        for path, content in contents.items():
            if len(content) < LONGEST_FILE and b"\0" not in content:
                self.learn(content.decode(errors="replace"), is_code=holds_code(path))

    def hide(self, text: str, *, is_code: bool = True) -> str:
        """In code, a value without quotes is mostly a variable. In settings, it is the key itself."""
        self.learn(text, is_code=is_code)
        return self._without(text, _keys_in(text, is_code))

    def hide_in_output(self, text: str) -> str:
        """An answer or a test's output may quote settings or a model's lines, or cut a key short."""
        for restored, written in sorted(self._as_written.copy().items(), key=lambda pair: -len(pair[0])):
            text = text.replace(restored, written)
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
        """Put the keys back into what a model wrote."""
        if self._tag not in text:
            return text
        restored = text
        for value, stand_in in self._stand_ins.copy().items():
            restored = restored.replace(stand_in, value)
        for line, written in zip(restored.split("\n"), text.split("\n"), strict=True):
            if line != written and (start := written.lstrip("+- \t")):
                self._as_written[line[len(written) - len(start) :].rstrip()] = start.rstrip()
        return restored

    def misspelt_in(self, new: str, old: str = "") -> str | None:
        """Find a stand-in that a model has changed or made up, so that no key could be put in its place."""
        found = self._like_a_stand_in.findall(new) if self._stand_ins else ()
        return next((word for word in found if not re.search(rf"{word}\b", old)), None)


def holds_code(path: str) -> bool:
    """Shell scripts and SQL count as settings, since their values need no quotes."""
    role = role_of(path.rpartition("/")[2])
    return role in ("source", "test") and not path.endswith((".sh", ".bash", ".sql"))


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
