"""The edits in a reply: search and replace blocks, unified diffs, whole files, renames and deletions."""

import re
from collections.abc import Collection, Iterator
from itertools import filterfalse, pairwise
from typing import NamedTuple

from margin_agents.answers.parsing.markdown import Block, CodeBlocks, fenced_blocks

_SEARCH, _DIVIDER, _REPLACE = (
    re.compile(rf"\s*{mark}\s*") for mark in ("<{5,9} ?SEARCH>?", "={7}", ">{5,9} ?REPLACE")
)
_FENCE = re.compile(r"\s*(?:```|~~~)")
_NAME = r"[\w@+~.\\/:\[\]()-]{1,300}"
_PATH_LINE = re.compile(
    rf"""(?:[#>]++ *|// +|[-*] |\d+\. )?[*`"']*+(?:(?:new )?(?:file ?name|file|path): *[*`"' ]*+)?
    (?P<path>{_NAME}?)[*`"':]*(?:[ ]\(new[ \w]*\))?[*:]*""".replace("\n    ", ""),
    re.I,
)
_LOOKS_LIKE_A_PATH = re.compile(r"(?!.*://).*(?:\.[A-Za-z]\w*|/[\w-]+)|(?:Make|Docker|Gem|Rake)file")
_HUNK = re.compile(r"@@(?: -(\d{1,9}))?")
_MOVE = re.compile(rf"[*`]*(?:DELETE:? `?({_NAME})|RENAME:? `?({_NAME})`? (?:->|=>|to|TO) `?({_NAME}))[*`]*")
_NOWHERE = "/dev/null"
_MARKDOWN = (".md", ".mdx", ".markdown", ".qmd", ".Rmd")
HOW_TO_EDIT = (
    "Give the whole file, with all that the task doesn't touch. Or name the lines to change or remove:\n"
    "<<<<<<< SEARCH\nthe old lines\n=======\nthe new lines\n>>>>>>> REPLACE"
)
_TAKEN = "\x01"
"""This stands where a search and replace block was."""


class EditError(Exception):
    """This says why a reply can't be used, in words for the model."""


class Edit(NamedTuple):
    path: str | None
    """This is spelt as in the reply, which may give none."""
    old: list[str] | None
    """This is `None` for a whole file."""
    new: list[str]
    line: int | None = None
    """A diff says that `old` begins here, counted from 0 with its earlier hunks applied."""


class Move(NamedTuple):
    path: str
    to: str | None
    """`None` deletes the file."""


def moves_in(reply: str) -> list[Move]:
    """Find what is to be renamed or deleted. What a file's own text says, as in SQL, doesn't count."""
    text = "\n".join(_search_blocks(re.split(r"\r?\n", reply), ())[1])
    fenced = CodeBlocks(text)
    parts = [[line[0] for line in re.finditer(".+", text) if line.start() not in fenced]]
    for block in fenced_blocks(text):
        lines = block.body.split("\n")
        if not block.is_closed:  # Its lines would pass for text outside any block.
            return []
        if _is_diff(lines) or all(_MOVE.fullmatch(line.strip()) for line in lines if line.strip()):
            parts.append(lines)
    return list(dict.fromkeys(move for lines in parts for move in _moves(lines)))


def _moves(lines: list[str]) -> Iterator[Move]:
    for number, (line, following) in enumerate(pairwise([*lines, ""])):
        if found := _MOVE.fullmatch(line.rstrip()):
            yield Move(found[1] or found[2], found[3])
        elif line.startswith("rename from ") and following.startswith("rename to "):
            yield Move(
                line.removeprefix("rename from ").strip(), following.removeprefix("rename to ").strip()
            )
        elif line.startswith("diff --git a/") and following.startswith("deleted file mode"):
            yield Move(line.rpartition(" b/")[2].strip(), None)
        elif _is_header(lines, number) or (line.startswith("--- ") and following == f"+++ {_NOWHERE}"):
            old, new = _paths_in_header(line, following)
            if old != _NOWHERE and not re.fullmatch(rf"{re.escape(new)}(?:[.~ ].*)?", old):  # as in a.py.orig
                yield Move(old, None if new == _NOWHERE else new)


def edits_in(reply: str, known: Collection[str]) -> list[Edit]:
    """Whole files are taken only if they have a path. A sentence can give one of the `known` ones."""
    edits, rest = _search_blocks(re.split(r"\r?\n", reply), known)
    blocks = fenced_blocks("\n".join(rest))
    for block in blocks:
        if _TAKEN in block.body:
            continue
        path, lines = _path_of(block, known), block.body.split("\n")
        if _is_diff(lines):
            if not block.is_closed:
                raise EditError("The diff breaks off before its closing fence.")
            edits += _hunks(lines, path)
        elif _MOVE.fullmatch(block.body.strip().partition("\n")[0]):
            continue
        elif path and not (_path_in(block.before, ()) is None and any(edit.path == path for edit in edits)):
            edits.append(whole_file(path, block, blocks, known))
    return edits if edits or not _is_diff(rest) else list(_hunks(rest, None))


def whole_file(path: str, block: Block, blocks: list[Block], known: Collection[str]) -> Edit:
    if not block.is_closed:
        raise EditError("The file breaks off before its closing fence.")
    if block.language in ("diff", "patch") and not path.endswith((".diff", ".patch")):
        raise EditError(f"This is no unified diff. {HOW_TO_EDIT}")
    lines = block.body.split("\n")
    # A plain fence inside the file ends the block early, and the one that pairs with it opens the next.
    is_cut = path.endswith(_MARKDOWN) and any(
        after.fence == block.fence and not after.info and not _path_of(after, known)
        for after in blocks[blocks.index(block) + 1 :][:1]
    )
    if is_cut or (block.longer and sum(bool(_FENCE.match(line)) for line in lines) % 2):
        raise EditError("The file holds fences itself, so its end is unclear. Fence it with four backticks.")
    return Edit(path, None, lines)


def _search_blocks(lines: list[str], known: Collection[str]) -> tuple[list[Edit], list[str]]:
    """Find them by their marks and not by their fences, since what they quote may hold fences too."""
    edits: list[Edit] = []
    rest: list[str] = []
    inside: list[str] | None = None
    indent = ""
    for line in lines:
        if _SEARCH.fullmatch(line) and inside is None:
            inside, indent = [], line[: line.index("<")]
        elif inside is None:
            rest.append(line)
        elif not _REPLACE.fullmatch(line):
            inside.append(line.removeprefix(indent))
        else:
            dividers = [
                n for n, quoted in enumerate(inside) if _DIVIDER.fullmatch(quoted) and quoted[0] == "="
            ]
            if len(dividers) != 1 or any(map(_SEARCH.fullmatch, inside)):
                raise EditError("Each SEARCH needs exactly one line of ======= before its >>>>>>> REPLACE.")
            filled = (earlier for earlier in reversed(rest[-5:]) if earlier.strip())
            above = next(filterfalse(_is_plain_fence, filled), "")
            path = _path_in(above, known) or _path_in_info(above) or (edits[-1].path if edits else None)
            edits.append(Edit(path, inside[: dividers[0]], inside[dividers[0] + 1 :]))
            inside = None
            rest.append(indent + _TAKEN)
    if inside is not None:
        raise EditError("The last SEARCH has no >>>>>>> REPLACE.")
    return edits, rest


def _is_plain_fence(line: str) -> bool:
    return bool(_FENCE.match(line)) and _path_in_info(line) is None


def _path_of(block: Block, known: Collection[str]) -> str | None:
    comment = re.match(r"(?:#|//) ?(\S+) *\n", block.body)
    in_comment = comment[1] if comment and comment[1] in known else None
    return _path_in_info(f"```{block.info}") or _path_in(block.before, known) or in_comment


def _path_in_info(fence: str) -> str | None:
    last = re.split(r"[ :=`~]", fence.strip())[-1].strip("\"'")
    return last if _FENCE.match(fence) and _LOOKS_LIKE_A_PATH.fullmatch(last) else None


def _path_in(line: str, known: Collection[str]) -> str | None:
    line = line.strip()
    if (bare := line.strip("#*`:\"' ")) in known:
        return bare
    if (found := _PATH_LINE.fullmatch(line)) and _LOOKS_LIKE_A_PATH.fullmatch(found["path"]):
        return found["path"]
    named = [name for name in known if re.search(rf"(?<![\w/.]){re.escape(name)}(?![\w/])", line)]
    return named[0] if len(named) == 1 and line.rstrip("*").endswith(":") else None


def _is_diff(lines: list[str]) -> bool:
    hunk = next((n for n, line in enumerate(lines) if re.match(r"@@(?: |$)", line)), None)
    if hunk is None:
        return lines[0].startswith("diff --git ") or lines[1:2] == [f"+++ {_NOWHERE}"]
    return hunk == 0 or lines[hunk - 1].startswith("+++ ")


def _hunks(lines: list[str], path: str | None) -> Iterator[Edit]:
    """Models miscount, so a hunk is placed by its text. Its line only decides between equal places."""
    starts = [n for n, line in enumerate(lines) if line.startswith("@@") or _is_header(lines, n)]
    shift, is_new = 0, False
    for start, end in pairwise([*starts, len(lines)]):
        if not (header := _HUNK.match(lines[start])):
            path, shift = _paths_in_header(*lines[start : start + 2])[1], 0
            is_new = lines[start].startswith(f"--- {_NOWHERE}")
            continue
        if path == _NOWHERE:
            continue
        body = [line for line in lines[start + 1 : end] if not line.startswith("\\")]
        strays = [n for n, line in enumerate(body) if line[:1] not in " +-"]
        if strays and any(re.match(r"\+|-\S|-  ", line) for line in body[strays[0] :]):
            raise EditError(f"This line of the diff starts with neither a space, + nor -: {body[strays[0]]}")
        body = body[: strays[0]] if strays else body
        while body and not body[-1]:
            body.pop()
        old, new = ([line[1:] for line in body if line[:1] != other] for other in "+-")
        yield Edit(
            path, old, new, None if is_new or header[1] is None else int(header[1]) - bool(old) + shift
        )
        shift += len(new) - len(old)


def _is_header(lines: list[str], number: int) -> bool:
    return [line[:3] for line in lines[number : number + 3]] in (["---", "+++", "@@ "], ["---", "+++", "@@"])


def _paths_in_header(before: str, after: str) -> tuple[str, str]:
    old, new = (line[4:].partition("\t")[0].strip().strip('"') for line in (before, after))
    if old.startswith(("a/", _NOWHERE)) and new.startswith(("b/", _NOWHERE)):
        return old.removeprefix("a/"), new.removeprefix("b/")
    return old, new
