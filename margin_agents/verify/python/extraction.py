"""Find the program in a model's reply."""

import ast
import re
import textwrap
import warnings

_FENCED = re.compile(
    r"^(?P<indent>[ \t]*)(?:[^`\n]*[:.] *)?(?P<fence>`{3,}|~{3,})[ \t]*(?P<language>[\w+-]*)[^`\n]*\n"
    r"(?P<body>.*?)(?:^(?P=indent) {0,3}(?P=fence)[`~]*[ \t]*$|(?<=[^`\s])(?P=fence)\s*\Z|\Z)",
    re.MULTILINE | re.DOTALL,
)
_PYTHON = ("", "python", "python3", "py")
_START = re.compile(
    r"^(?:(?:async )?def \w+\(|class \w+[(:]|import \w|from [\w.]+ import |@\w)", re.MULTILINE
)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def parse(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a model's "\d" is no concern of the user's terminal
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def code_blocks(text: str) -> list[str]:
    """The fenced blocks that may be Python, without the fence's own indentation."""
    return [
        re.sub(rf"(?m)^{block['indent']}", "", block["body"]).strip("\n").rstrip()
        for block in _FENCED.finditer(text.replace("\r\n", "\n"))
        if block["language"].lower() in _PYTHON and block["body"].strip()
    ]


def find_program(reply: str) -> str | None:
    """The code of a reply, without its prose, usage examples and tests.

    Code that doesn't compile is still an answer, a wrong one. A reply without code is none.
    """
    if _is_program(reply):
        return reply.strip("\n").rstrip()
    blocks = code_blocks(reply)
    if not blocks:
        return _unfenced(reply)
    names = [_defined(block) for block in blocks]
    # A later block that defines the same names is a correction. One that defines others is a further part.
    parts = [
        block
        for n, block in enumerate(blocks)
        if (names[n] and not any(names[n] <= later for later in names[n + 1 :]))
        or (_only_imports(block) and any(names[n + 1 :]))
    ]
    return "\n\n\n".join(parts) or blocks[0]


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


def _only_imports(block: str) -> bool:
    tree = parse(block)
    return tree is not None and all(isinstance(node, ast.Import | ast.ImportFrom) for node in tree.body)


def _unfenced(reply: str) -> str | None:
    if not (start := _START.search(reply)):
        return None
    code = reply[start.start() :].rstrip()
    # Prose can only begin at a line that isn't indented.
    ends = [len(code), *reversed([line.start() for line in re.finditer(r"\n\S", code)][:200])]
    return next((code[:end].rstrip() for end in ends if parse(code[:end]) and _defined(code[:end])), code)
