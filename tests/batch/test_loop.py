import gzip
import json
from dataclasses import replace

import pytest

from margin_agents import Agent, Router
from margin_agents.answers import make_kind
from margin_agents.batch.files import TaskFile
from margin_agents.batch.loop import OUTAGE, run_tasks
from margin_agents.batch.summary import summarize, wilson
from margin_agents.batch.task import Question
from margin_agents.batch.trace import check_trace_path, traced
from margin_agents.errors import InputError, NoAnswerError
from margin_agents.verify import CodeKind
from margin_agents.verify.python.tasks import code_task

DOUBLES = TaskFile(
    "doubles",
    make_kind("number"),
    [Question(f"d{n}", "small" if n < 4 else "large", f"Double {n}", str(2 * n)) for n in range(8)],
)
REPLIES = {
    "doubler": lambda n: f"Answer: {2 * n}\nConfidence: 60%",
    "squarer": lambda n: f"Answer: {n * n}\nConfidence: 100%",
}


@pytest.fixture
def asked():
    return []


@pytest.fixture
def router(tmp_path, asked):
    def router(replies=REPLIES, store="store.db", **options):
        def agent(name):
            def reply(messages):
                asked.append(name)
                return replies[name](int(messages[-1]["content"].split()[1]))

            return Agent(reply, name=name)

        return Router([agent(name) for name in replies], store=tmp_path / store, **options)

    return router


def calibrations(results):
    return [[response.calibrated for response in result.decision.responses] for result in results]


def test_the_answer_is_chosen_before_the_truth_is_seen(router):
    file = replace(DOUBLES, tasks=DOUBLES.tasks[3:])
    first, *_ = run_tasks(router(vote="margin"), file)
    assert (first.decision.answer, first.correct) == ("9", False)
    assert first.grades == {"doubler": True, "squarer": False}


@pytest.mark.parametrize("learned", [False, True])
def test_a_run_that_stops_around_its_feedback_resumes_as_if_it_had_not(router, asked, learned):
    unbroken = list(run_tasks(router(store="other.db"), DOUBLES))
    asked.clear()
    broken = router()
    results = run_tasks(broken, DOUBLES)
    for _ in range(3):
        next(results)
    feedback = broken.feedback

    def interrupted(*args, **options):
        if learned:
            feedback(*args, **options)
        raise KeyboardInterrupt

    broken.feedback = interrupted
    with pytest.raises(KeyboardInterrupt):
        next(results)
    resumed = list(run_tasks(router(), DOUBLES))
    assert [result.resumed for result in resumed] == [True] * 4 + [False] * 4
    assert len(asked) == 16
    assert calibrations(resumed) == calibrations(unbroken)


def test_an_edited_file_asks_only_what_is_new_and_takes_a_mended_answer(router, asked):
    list(run_tasks(router(), DOUBLES))
    asked.clear()
    tasks = [Question("new", "small", "Double 9", "18"), replace(DOUBLES.tasks[3], truth="9")]
    new, mended = run_tasks(router(), TaskFile("renamed", DOUBLES.kind, tasks))
    assert (len(asked), new.resumed, mended.resumed) == (2, False, True)
    assert router().feedback(mended.decision.id, outcomes={"squarer": True, "doubler": False}) == 0


def test_a_repeated_question_another_pool_and_another_scope_are_asked_anew(router):
    twice = replace(DOUBLES, tasks=[DOUBLES.tasks[1], replace(DOUBLES.tasks[1], id="again")])
    results = [
        *run_tasks(router(), twice),
        *run_tasks(router({"doubler": REPLIES["doubler"]}), twice),
        *run_tasks(router(), twice, scope="other"),
    ]
    assert not any(result.resumed for result in results)


def test_an_outage_stops_the_run_and_its_tasks_are_asked_next_time(router, asked):
    with pytest.raises(NoAnswerError, match="ZeroDivisionError"):
        list(run_tasks(router({"doubler": lambda n: 1 / 0}), DOUBLES))
    assert len(asked) == OUTAGE
    assert all(result.correct for result in run_tasks(router({"doubler": REPLIES["doubler"]}), DOUBLES))


def test_the_summary_counts_a_missing_answer_against_accuracy_only(router):
    replies = {**REPLIES, "doubler": lambda n: REPLIES["doubler"](n) if n < 6 else ""}
    summary = summarize(list(run_tasks(router(replies), DOUBLES)), list(replies))
    doubler, squarer = summary.agents.values()
    assert (doubler.answered, doubler.accuracy, doubler.actual) == (6, 0.75, 1)
    assert (squarer.correct, squarer.stated, summary.oracle.correct) == (2, 1, 6)
    assert summary.groups["large"].agents["squarer"].calibrated < squarer.calibrated < 1


def test_an_abstention_is_not_a_right_answer(router):
    summary = summarize(list(run_tasks(router(max_error=0.001), DOUBLES)), list(REPLIES))
    assert summary.abstained > 0
    assert summary.correct <= summary.pool.answered == 8 - summary.abstained


def test_wilson_intervals():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_the_trace_spells_agreeing_answers_alike_and_leaves_out_failures(router, tmp_path):
    replies = {"a": lambda n: "Two\nConfidence: 80%", "b": lambda n: "TWO", "c": lambda n: ""}
    file = TaskFile("words", make_kind(), [Question("w", "words", "Double 1", "two")])
    path = tmp_path / "trace.jsonl.gz"
    for _ in range(2):
        check_trace_path(path)
        list(traced(run_tasks(router(replies), file), path, file.kind))
    shared = {"task": "w", "group": "words", "answer": "Two", "correct": True}
    rows = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    assert all(row.pop("seconds") >= 0 for row in rows)
    assert rows == [
        {**shared, "agent": "a", "confidence": 0.8, "source": "verbalized"},
        {**shared, "agent": "b", "confidence": 0.5, "source": "unstated"},
    ]


def test_a_trace_replaces_nothing_but_a_trace(tmp_path):
    (tmp_path / "tasks.jsonl").write_text('{"task": "Double 1", "answer": 2}\n')
    for name, message in [("tasks.jsonl", "not a trace"), ("missing/trace.jsonl", "Can't write")]:
        with pytest.raises(InputError, match=message):
            check_trace_path(tmp_path / name)


@pytest.mark.needs("sandbox")
def test_code_is_chosen_then_tested_and_every_candidate_is_learned_from(router, asked):
    row = {"task_id": 1, "prompt": "Times 2 as f.", "test_list": ["assert f(2) == 4", "assert f(3) == 6"]}
    file = TaskFile("code", CodeKind(), [code_task(row)])
    replies = {
        "doubler": lambda n: "```python\ndef f(n):\n    return 2 * n\n```\nConfidence: 50%",
        "squarer": lambda n: "```python\ndef f(n):\n    return n * n\n```\nConfidence: 90%",
    }
    for resumed in (False, True):
        (result,) = run_tasks(router(replies, store_text=True), file)
        assert (result.resumed, result.decision.agent, result.correct) == (resumed, "squarer", False)
        assert result.grades == {"doubler": True, "squarer": False}
    assert len(asked) == 2
    assert router().feedback(result.decision.id, outcomes=result.grades) == 0
