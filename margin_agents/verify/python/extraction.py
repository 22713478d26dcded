"""Find the program in a model's reply."""

import ast
import re
import textwrap

from margin_agents._util.syntax import tree_of
from margin_agents.answers.parsing.markdown import fenced_blocks

_PYTHON = ("", "python", "python3", "py")
_START = re.compile(
    r"^(?:(?:async )?def \w+\(|class \w+[(:]|import \w|from [\w.]+ import |@\w)", re.MULTILINE
)
_EARLIER = re.compile(
    r"\b(?:old|original|previous|buggy|broken|wrong|incorrect|don't|avoid|instead of)\b|^\W*before\W*$", re.I
)
_MENDED = re.compile(r"\b(?:fix\w*|correct(?:ed)?|new|updated|improved|better|right|this instead)\b", re.I)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def parse(source: str) -> ast.Module | None:
    try:
        return tree_of(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def code_blocks(text: str) -> list[str]:
    """List the fenced blocks that may be Python, but none that the reply calls its earlier, wrong code."""
    every = fenced_blocks(text)
    blocks = [block for block in every if block.language in _PYTHON and block.body.strip()]
    # Beside other blocks, one without a language may be a command, or output.
    blocks = [
        block
        for block in blocks
        if block.language or len(every) == 1 or _START.search(block.body) or _is_program(block.body)
    ]
    blocks = [block for block in blocks if not _is_disowned(block.before)] or blocks
    bodies: list[str] = []
    for block in blocks:
        if not (bodies and bodies[-1].endswith(block.body.strip("\n").rstrip()) and "```" in bodies[-1]):
            whole = next(
                (body for body in (block.body, *block.longer) if parse(textwrap.dedent(body))), block.body
            )
            bodies.append(whole.strip("\n").rstrip())
    return bodies


def find_program(reply: str) -> str | None:
    """Give the code of a reply, without its prose, usage examples and tests.

    Code that doesn't compile is still an answer, a wrong one. A reply without code is none.
    """
    if _is_program(reply):
        return reply.strip("\n").rstrip()
    blocks = code_blocks(reply)
    if not blocks:
        return _unfenced(reply)
    names = [_defined(block) for block in blocks]
    # A later block that defines the same names is a correction. One that defines others is a further part.
    parts, later, used = list[str](), set[frozenset[str]](), set[str]()
    for block, own in zip(reversed(blocks[-50:]), reversed(names[-50:]), strict=True):
        if not any(own <= defined for defined in later) if own else parts and _sets_up(block, used):
            parts.insert(0, block)
            used.update(re.findall(r"\w+", block))
        later.add(frozenset(own))
    return "\n\n\n".join(parts) or next(filter(_is_program, blocks), blocks[0])


def _is_disowned(caption: str) -> bool:
    return bool(_EARLIER.search(caption)) and not _MENDED.search(caption)


def _is_program(text: str) -> bool:
    """A word of prose parses as Python too, and so does `Answer: no`."""
    tree = parse(textwrap.dedent(text))
    return tree is not None and any(
        isinstance(node.value, ast.Call)
        if isinstance(node, ast.Expr)
        else not isinstance(node, ast.AnnAssign)
        for node in tree.body
    )


def _defined(block: str) -> set[str]:
    names = re.findall(r"(?m)^(?:async def|def|class) (\w+)", block)
    return {name for name in names if not re.match(r"test(_|$)|Test", name)}


def _sets_up(block: str, used: set[str]) -> bool:
    """It only imports, and sets names that later parts use."""

    def is_needed(node: ast.stmt) -> bool:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            names = (name for name in ast.walk(node) if isinstance(name, ast.Name))
            return any(isinstance(name.ctx, ast.Store) and name.id in used for name in names)
        return isinstance(node, ast.Import | ast.ImportFrom)

    tree = parse(block)
    return tree is not None and all(map(is_needed, tree.body))


def _unfenced(reply: str) -> str | None:
    if not (start := _START.search(reply)):
        return None
    code = reply[start.start() :].rstrip()
    # Prose can only begin at a line that isn't indented.
    ends = [len(code), *reversed([line.start() for line in re.finditer(r"\n\S", code)][:200])]
    return next((code[:end].rstrip() for end in ends if parse(code[:end]) and _defined(code[:end])), code)
