"""Run plain asserts, then doctests. They pass only by reaching their end."""

import sys

TYPE_CHECKING = False  # importing typing would take as long as the check itself
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Any


def run(job: "dict[str, Any]") -> str:
    module = sys.modules[job["name"]] = type(sys)(job["name"])
    namespace = vars(module)
    try:
        for filename, source in job["steps"]:
            namespace["__file__"], sys.argv = filename, [filename]
            try:
                exec(compile(source, filename, "exec"), namespace)
            except SystemExit as stop:
                # A test script may end with sys.exit(0). The candidate may not end it so.
                if (
                    stop.code
                    or filename != job.get("may_exit")
                    or set(job["candidates"]) & set(files(stop.__traceback__))
                ):
                    raise
        return "passed" if doctests_pass(job.get("doctests", []), namespace) else "failed"
    except BaseException as error:
        trace = error.__traceback__ and error.__traceback__.tb_next
        sys.__excepthook__(type(error), error.with_traceback(trace), trace)
        return "failed"


def files(trace: "TracebackType | None") -> "list[str]":
    from os.path import realpath

    return [realpath(trace.tb_frame.f_code.co_filename), *files(trace.tb_next)] if trace else []


def doctests_pass(doctests: "list[tuple[str, int, str]]", namespace: "dict[str, Any]") -> bool:
    if not doctests:
        return True
    import doctest

    class Checker(doctest.OutputChecker):
        def check_output(self, want: str, got: str, optionflags: int) -> bool:
            # A stray space after the expected output would fail every candidate, and can't be seen.
            trimmed = "".join(line.rstrip() + "\n" for line in want.splitlines())
            check = super().check_output
            return check(want, got, optionflags) or check(trimmed, got, optionflags)

    runner = doctest.DocTestRunner(Checker(), verbose=False, optionflags=doctest.ELLIPSIS)
    for filename, line, text in doctests:
        runner.run(doctest.DocTestParser().get_doctest(text, namespace, filename, filename, line))
    return not runner.failures
