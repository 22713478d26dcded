"""Read the user's tests, and work out how to run them: by pytest, or as a script with doctests."""

import ast
import builtins
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from margin_agents._util.syntax import tree_of
from margin_agents.errors import InputError
from margin_agents.verify.python.extraction import DEFINITIONS
from margin_agents.verify.workspace import Workspace


def read_source(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


def split_node_id(node_id: str) -> tuple[Path, str]:
    """`tests/test_a.py::test_b` gives the file's real path and `::test_b`."""
    name, separator, rest = node_id.partition("::")
    if not Path(name).exists():
        raise InputError(f"There are no tests at {name}. Give a file, a folder or a pytest node id.")
    return Path(name).resolve(), separator + rest


def plan_files(tests: Sequence[tuple[Path, str]], workspace: Workspace) -> list[dict[str, Any]]:
    """List the jobs that a candidate must pass."""
    jobs, for_pytest = [], []
    for path, node in tests:
        inner = workspace.relative(path)
        if inner is None:
            raise InputError(f"{path} is in another project than the first tests. Give tests of one project.")
        name = "../" * len(workspace.folder.parts) + str(inner)
        if inner.is_relative_to(workspace.folder):
            name = str(inner.relative_to(workspace.folder))
        source = None if path.is_dir() else read_source(path)
        if inner == workspace.out:
            jobs.append(_own_doctests(source or "", name, workspace))
        elif source is not None and not node and (job := plan_script(source, name, workspace)):
            jobs.append(job)
        else:
            for_pytest.append(f"./{name}{node}")
            if source and ">>>" in source:
                for_pytest.append("--doctest-modules")
    if for_pytest:
        if not workspace.interpreter.has_pytest:
            python = workspace.interpreter.executable
            raise InputError(
                f"These tests need pytest. Pick your project's interpreter with --python, or run: "
                f"{python} -m pip install pytest"
            )
        jobs.append({"runner": "run_pytest", "arguments": for_pytest})
    return jobs


def plan_script(source: str, name: str, workspace: Workspace) -> dict[str, Any] | None:
    """Make the job for plain asserts or doctests, or return `None` if these tests are for pytest."""
    is_prose = not name.endswith(".py") or source.lstrip().startswith(">>>")
    if is_prose and re.search(r"^\s*>>> ", source, re.MULTILINE):
        # A closing fence of Markdown would be read as expected output.
        doctests, source = [(name, 0, re.sub(r"(?m)^[ \t]*(```|~~~).*$", "", source))], ""
        tree = tree_of("")
    else:
        try:
            tree = tree_of(source)
        except SyntaxError as error:
            if workspace.interpreter.version > sys.version_info[:2]:
                return None  # perhaps newer syntax than ours: let that interpreter judge
            raise InputError(f"The tests don't compile: {name}, line {error.lineno}: {error.msg}.") from None
        if _has_uncalled_tests(tree):
            return None
        doctests = _docstrings(tree, name)
        if (not doctests and _only_shows_results(tree)) or _drops_a_comparison(tree):
            raise InputError(
                f"The tests in {name} check nothing, so any code would pass. Write each as: assert f(1) == 2"
            )
    imports = "".join(
        f"{missing} = __import__({workspace.module!r}, fromlist=['*']).{missing}\n"
        for missing in _undefined_names([tree, *_examples(doctests)])
    )
    beside = (
        f"import sys; sys.path.insert(0, __import__('os').path.abspath({str(Path(name).parent)!r})); del sys"
    )
    steps = [("<imports>", f"{beside}\n{imports}"), (name, source)]
    may_exit = name if re.search(r"\b(exit|SystemExit)\b", source) else None
    return {
        "runner": "run_script",
        "name": "__main__",
        "steps": steps,
        "doctests": doctests,
        "may_exit": may_exit,
    }


def _own_doctests(source: str, name: str, workspace: Workspace) -> dict[str, Any]:
    """Take the doctests of the file as it is now, so that a candidate can't rewrite its own tests."""
    try:
        doctests = _docstrings(tree_of(source), name)
    except SyntaxError as error:
        raise InputError(f"The tests don't compile: {name}, line {error.lineno}: {error.msg}.") from None
    if not _examples(doctests):
        raise InputError(f"The code would replace its own tests in {name}. Keep the tests in another file.")
    load = f"globals().update(vars(__import__({workspace.module!r}, fromlist=['*'])))"
    return {"runner": "run_script", "name": "__main__", "steps": [("<imports>", load)], "doctests": doctests}


def _has_uncalled_tests(tree: ast.Module) -> bool:
    """Run as a script, such a file would pass without having checked anything."""
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    uncalled = [node for node in ast.walk(tree) if isinstance(node, DEFINITIONS) and node.name not in used]
    asserts = {node for node in ast.walk(tree) if isinstance(node, ast.Assert)}
    unreached = {node for definition in uncalled if definition in tree.body for node in ast.walk(definition)}
    return any(node.name.startswith("test") for node in uncalled) or bool(asserts and asserts <= unreached)


def _only_shows_results(tree: ast.Module) -> bool:
    """Tell a script that has `print(f(1) == 2)` or a bare `f(1) == 2`, and no way to fail."""
    nodes = list(ast.walk(tree))
    calls = [(ast.unparse(node.func), node.args) for node in nodes if isinstance(node, ast.Call)]
    if any(isinstance(node, ast.Assert | ast.Raise) for node in nodes) or any(
        re.search("(?i)assert|check|exit|expect|main|test|verif", called) for called, _ in calls
    ):
        return False
    printed = [value for called, arguments in calls if called == "print" for value in arguments]
    return any(not isinstance(value, ast.Constant) for value in printed) or any(
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare) for node in nodes
    )


def _drops_a_comparison(tree: ast.Module) -> bool:
    """Tell a script in which a test returns a comparison, and its caller ignores the result."""
    returning = {
        node.name
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        and not any(isinstance(inner, ast.Assert) for inner in ast.walk(node))
        if any(
            isinstance(inner, ast.Return) and isinstance(inner.value, ast.Compare) for inner in ast.walk(node)
        )
    }
    calls = (node.value for node in ast.walk(tree) if isinstance(node, ast.Expr))
    return any(isinstance(call, ast.Call) and ast.unparse(call.func) in returning for call in calls)


def _docstrings(tree: ast.Module, name: str) -> list[tuple[str, int, str]]:
    return [
        (name, node.body[0].lineno - 1, text)
        for node in ast.walk(tree)
        if isinstance(node, (ast.Module, *DEFINITIONS))
        and ">>>" in (text := ast.get_docstring(node, clean=False) or "")
    ]


def _examples(doctests: list[tuple[str, int, str]]) -> list[ast.Module]:
    import doctest  # it brings pdb and unittest along

    trees = []
    for name, _, text in doctests:
        try:
            trees += [tree_of(example.source) for example in doctest.DocTestParser().get_examples(text, name)]
        except (ValueError, SyntaxError) as error:
            raise InputError(f"The doctests in {name} don't compile: {error}") from None
    return trees


def _undefined_names(trees: list[ast.Module]) -> list[str]:
    """List what the tests use and never bind. Those are the candidate's, as in `assert f(1) == 2`."""
    used: set[str] = set()
    bound = set(vars(builtins)) | {"_", "__file__", "__builtins__"}
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Name):
            (used if isinstance(node.ctx, ast.Load) else bound).add(node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        else:
            bound.update(
                getattr(node, field, "") for field in ("name", "arg") if not isinstance(node, ast.keyword)
            )
    return [] if "*" in bound else sorted(used - bound)
