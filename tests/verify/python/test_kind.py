import threading

import pytest

from margin_agents import Agent, Response, Router
from margin_agents.answers import read_reply
from margin_agents.verify import CodeKind, Sandbox
from margin_agents.verify.python.extraction import parse
from margin_agents.verify.python.probes import choose_probes
from margin_agents.verify.workspace import Workspace, once_each

pytestmark = pytest.mark.needs("sandbox")

CODE = "def f(x):\n    return x"


def fenced(code, language="python"):
    return f"```{language}\n{code}\n```"


def groups(task, *replies, **options):
    kind = CodeKind(**options)
    responses = [Response(agent=str(n), answer=kind.read(text), text=text) for n, text in enumerate(replies)]
    return kind.group(responses, task)


@pytest.mark.parametrize(
    "reply, code",
    [
        (CODE, CODE),
        (f"Here you are:\n{fenced(CODE)}\nUse it so:\n{fenced('print(f(1))')}", CODE),
        (f"{fenced('pip install x', 'bash')}\n{fenced(CODE, '')}\n{fenced('def test_f(): f(1)')}", CODE),
        (f"{fenced('def f(x): pass')}\nOr rather:\n{fenced(CODE)}", CODE),
        (
            f"{fenced('import re')}\n{fenced(CODE)}\n{fenced('def g(): 1')}",
            f"import re\n\n\n{CODE}\n\n\ndef g(): 1",
        ),
        (f"Sure! This does it.\n\n{CODE}\n\nIt returns what it's given.", CODE),
        (f"```python\n{CODE}", CODE),
        (f"Code: ```python\n{CODE}```", CODE),
        (fenced(CODE).replace("\n", "\r\n"), CODE),
        ("1. Write:\n   ```py\n   def f(x):\n       return x\n   ```", CODE),
        (fenced("def f(:"), "def f(:"),
        (fenced("    return x"), "    return x"),
        (
            fenced('def f():\n    """\n    ```\n    f()\n    ```\n    """'),
            'def f():\n    """\n    ```\n    f()\n    ```\n    """',
        ),
        ("I can't do that.", None),
        ("Sorry", None),
    ],
)
def test_the_program_is_found_in_a_reply(reply, code):
    assert CodeKind().read(reply) == code


def test_code_about_confidence_comes_back_unchanged():
    code = "class A:\n    confidence: float = 0.5\n    note = 'Confidence: 10%'"
    reading = read_reply(f"{fenced(code)}\nConfidence: 80%", CodeKind())
    assert (reading.answer, reading.confidence) == (code, 0.8)


def test_programs_agree_by_behaviour_on_the_task_s_examples():
    plus, times, square = (f"def double(x): return {body}" for body in ("x + x", "2.0 * x", "x * x"))
    assert groups("Write double(x), so that double(3) is 6.", plus, times, square) == [0, 0, 1]


def test_an_input_that_one_model_proposes_splits_all():
    plus, capped = "def double(x): return x + x", "def double(x): return min(x + x, 500)"
    assert groups("double(2) == 4", plus, capped) == [0, 0]
    assert groups("double(2) == 4", fenced(plus) + "\n" + fenced("double(999)"), capped) == [0, 1]


def test_variations_of_the_examples_split_them_too():
    assert groups("double(2) == 4", "def double(x): return x + x", "def double(x): return x * x") == [0, 1]


@pytest.mark.parametrize("vote", ["learned", "margin"])
def test_an_example_rules_out_those_that_miss_its_result_and_teaches_nothing(vote):
    wrong = [Response(agent=name, answer="def f(x): return x * x", confidence=0.99) for name in "abc"]
    right = Response(agent="d", answer="def f(x): return x + x", confidence=0.1)
    router = Router(vote=vote)
    decisions = [router.decide([*wrong, right], kind="code", task=task) for task in (">>> f(3)\n6", "f(3)")]
    assert [(one.agent, one.verified, one.evidence) for one in decisions] == [
        ("d", False, 0),
        ("a", False, 0),
    ]


@pytest.mark.parametrize(
    ("task", "result"),
    [
        ("f(1) == [1, 'a']", "[1, 'a']"),
        ("`f(1)` should return `2.5`.", "2.5"),
        ("f(1) => true  # one is odd", "True"),
        ("f(1) # returns (1, 2)", "(1, 2)"),
        ("Now f(1) returns 3, but that is wrong.", None),
        ("    if f(1) == 3:", None),
        ("f(1) == 3 + 4", None),
        ("f(1) is the first one", None),
    ],
)
def test_only_a_result_that_is_wished_for_counts(task, result):
    assert choose_probes(task, [], [parse(CODE)])[0].result == result


def test_names_and_helpers_that_the_task_leaves_open_do_not_matter():
    first = (
        fenced("def twice(x): return add(x, x)\ndef add(a, b): return a + b")
        + "\nTry `twice(4)` or `add(1, 2)`."
    )
    assert groups("Double a number.", first, "def dbl(n): return n * 2", "def dbl(n): return n") == [0, 0, 1]


@pytest.mark.parametrize(
    "code",
    [
        "def f(x): raise ValueError",
        "def f(x): pass",
        "def f(x): (",
        "import absent\ndef f(x): 1",
        "def f(x):\n  for _ in range(10**10): pass",
    ],
)
def test_programs_that_only_fail_alike_do_not_agree(code):
    assert groups("f(1)", fenced(code), fenced(code + "\ny = 1"), fenced(code)) == [0, 1, 2]


def test_a_call_that_swallows_its_interruption_is_still_stopped():
    spin = "for _ in range(10**10): pass"
    stubborn = f"def f(x):\n  if x: return x\n  try:\n    {spin}\n  except BaseException:\n    {spin}"
    assert groups("f(1), f(0)", stubborn, f"def f(x):\n  if x: return x\n  {spin}") == [0, 0]


def test_raising_alike_on_one_input_is_part_of_behaviour():
    programs = ["def f(x): return 1 / x", "def f(x): return x ** -1", "def f(x): return x and 1 / x"]
    assert groups("f(2), f(0)", *programs) == [0, 0, 1]


@pytest.mark.parametrize(
    "first, second, other",
    [
        ("x.sort()", "x[:] = sorted(x)", "x.reverse()"),
        ("print(len(x))", "print(sum(1 for _ in x))", "print(x)"),
        ("return dict(a=1, b=2)", "return dict(b=2, a=1)", "return dict(a=2, b=1)"),
        ("return 0.1 + 0.2", "return 0.3", "return 0.31"),
        ("yield from x", "return iter(x)", "yield x"),
    ],
)
def test_effects_are_compared_as_values(first, second, other):
    assert groups("f([2, 3, 1])", *(f"def f(x): {body}" for body in (first, second, other))) == [0, 0, 1]


def test_scripts_are_compared_by_what_they_print():
    assert groups("Print six.", "print(6)", "print(2 * 3)", "print(5)") == [0, 0, 1]


def test_without_inputs_only_the_same_program_agrees():
    assert groups("Write f.", CODE, CODE + "  # same", "def f(x): return +x") == [0, 0, 1]


def test_probes_can_run_inside_the_project(project):
    project({"app/__init__.py": "", "app/base.py": "TWO = 2"})
    programs = ["from .base import TWO\ndef f(x): return TWO * x", "def f(x): return x + x"]
    assert groups("f(3)", *programs, out="app/text.py") == [0, 0]


def test_without_probing_no_sandbox_is_touched():
    documented = 'def f(x):\n    """Doc."""\n    return (x)'
    assert groups("f(1)", CODE, documented, "def f(x): return +x", probe=False, sandbox=Sandbox()) == [
        0,
        0,
        1,
    ]


def test_the_vote_and_consistency_use_behaviour_and_teach_nothing():
    bodies = iter(["x + x", "2 * x", "x * x", "x << 1"])
    sampler = Agent(
        lambda _: f"def f(x): return {next(bodies)}", name="s", confidence="consistency", samples=4
    )
    other = Agent(lambda _: "def f(x): return x * 2\nConfidence: 60%", name="o")
    loud = Agent(lambda _: "def f(x): return x\nassert f(3) == 3\nConfidence: 99%", name="loud")
    router = Router([sampler, other, loud])
    decision = router.ask("Write f(x). f(3) is 6.", kind="code")
    assert decision.responses[0].confidence == 0.75
    assert decision.agent != "loud"
    assert not decision.verified
    assert router.decide([Response(agent="o", answer=CODE)], kind="code").evidence == 0


def test_programs_run_in_parallel_and_identical_ones_once():
    both, ran = threading.Barrier(2), []
    once_each(lambda code: (both.wait(10), ran.append(code)), ["a", "b", "a", "b"])
    assert sorted(ran) == ["a", "b"]


def test_a_cascade_runs_each_program_once(monkeypatch):
    runs, run = [], Workspace.run
    monkeypatch.setattr(Workspace, "run", lambda *arguments: runs.append(1) or run(*arguments))
    agents = [Agent(lambda _, n=n: fenced(f"def f(x):\n    return x + {n}"), name=str(n)) for n in range(4)]
    router = Router(agents, strategy="cascade", max_error=0.001, seed=0)
    assert len(router.ask("Write f, as in f(1).", kind="code").responses) == len(runs) == 4
