import json
from dataclasses import replace

import pytest

from margin_agents import evaluation
from margin_agents.errors import InputError
from margin_agents.evaluation import keep, replay, shift
from margin_agents.evaluation.trace import Entry, Trace
from tests.support.traces import joined, made_up

PEERS = made_up(dict.fromkeys("abcde", 0.65), 200, costs=dict.fromkeys("abcde", 0.002))
HARDER = joined(
    made_up({"a": 0.9, "b": 0.9}, 100, group="easy"), made_up({"a": 0.3, "b": 0.4}, 300, group="hard")
)


def test_public_names():
    expected = "keep read_history read_trace replay shift warm_start write_report write_trace"
    assert evaluation.__all__ == expected.split()


@pytest.mark.slow
def test_independent_peers_beat_their_best_member():
    done = []
    result = replay(PEERS, progress=done.append)
    assert result.verdict.startswith("The pool beats its best agent.")
    assert result.accuracy["random"] < result.accuracy["best_agent"] < result.accuracy["learned"]
    assert result.ece["margin"] < result.ece["raw"] / 3
    assert result.spending["learned"].cost == pytest.approx(0.01)
    assert result.coverage[-1].error == pytest.approx(100 - result.accuracy["learned"])
    assert list(result.convergence) == [10, 30, 50, 100]
    assert done == sorted(done) and done[-1] == 1


@pytest.mark.slow
def test_a_gang_outvotes_an_expert_under_eq_8_but_not_under_the_learned_vote():
    trace = made_up({"expert": 0.95} | dict.fromkeys("abcde", 0.5), wrong_answers=1)
    result = replay(trace, vote="margin", shuffles=1)
    assert result.verdict.startswith("The pool is worse than its best agent.")
    assert result.accuracy["learned"] > result.accuracy["margin"] + 5


@pytest.mark.slow
def test_clones_are_too_close_to_call():
    tasks = [[task[0], task[0]._replace(agent="twin")] for task in made_up({"a": 0.7}, 60).tasks]
    assert replay(Trace("twins", tasks)).against_best.call == "too close to call"


@pytest.mark.slow
def test_the_best_agent_is_met_on_its_own_tasks():
    trace = made_up({"a": 0.5, "star": 1.0}, 100)
    result = replay(Trace("gaps", [task[:1] if n % 4 == 0 else task for n, task in enumerate(trace.tasks)]))
    assert (result.accuracy["best_agent"], result.against_best.tasks) == (100, 75)
    assert "that star answered" in result.verdict


@pytest.mark.slow
def test_a_seed_repeats_a_replay():
    small = replace(PEERS, tasks=PEERS.tasks[:40])
    assert replay(small, seed=1) == replay(small, seed=1) != replay(small, seed=2)


@pytest.mark.slow
def test_the_cascade_saves_calls_and_abstention_trades_coverage_for_error():
    result = replay(PEERS, strategy="cascade", shuffles=1)
    assert result.spending["cascade"].cost == pytest.approx(0.002 * result.spending["cascade"].calls)
    assert result.spending["cascade"].calls < 4.5
    careful = replay(made_up(dict.fromkeys("abc", 0.55)), max_error=0.1, shuffles=1)
    assert 30 < careful.abstention.answered < 95
    assert careful.abstention.error < 13 < 100 - careful.accuracy["learned"]


@pytest.mark.slow
def test_without_answers_agreement_is_not_guessed_from_outcomes():
    result = replay(Trace("bare", [[one._replace(answer=None) for one in task] for task in PEERS.tasks]))
    assert result.accuracy["majority"] == pytest.approx(result.accuracy["random"])
    assert result.accuracy["learned"] < 75
    assert "no answers" in result.notes[0]


def test_unknown_outcomes_widen_the_verdict():
    def task(number):  # as thumbs leave it: where `b` was wrong, nothing is known of `a`
        wrong = number % 2
        return [
            Entry(str(number), "a", 0.1, None if wrong else 0.0, "x"),
            Entry(str(number), "b", 0.9, 1.0 - wrong, "y"),
        ]

    result = replay(Trace("thumbs", [task(number) for number in range(100)]), shuffles=0)
    assert result.accuracy["oracle"] == 50
    assert result.intervals["accuracy"]["oracle"][1] == 100
    assert "50 of 200 answers have no known outcome" in result.notes[0]


@pytest.mark.parametrize("tasks", [1, 2, 7])
@pytest.mark.parametrize("pool", [{"a": 1.0}, {"a": 0.0, "b": 0.0}, {"a": 0.5, "b": 0.9}])
def test_tiny_traces_give_valid_json_and_no_verdict(tasks, pool):
    result = replay(made_up(pool, tasks), max_error=0.001, strategy="cascade")
    json.dumps(result.model_dump(), allow_nan=False)
    assert result.against_best.call == "too close to call"


def test_only_online_methods_follow_a_shift():
    result = shift(HARDER, "easy", "hard", shuffles=2)
    assert min(result.ece[name] for name in ("raw", "temperature", "platt", "histogram")) > 45
    assert max(result.ece[name] for name in ("margin", "online_platt", "window_histogram")) < 25
    assert result.margin_against["static"].call == "better"
    assert result.order_effect[0] < result.ece["margin"] < result.order_effect[1]


@pytest.mark.parametrize("starved", [{"delay": 150}, {"audit": 0.1}])
def test_late_or_scarce_feedback_slows_every_online_method(starved):
    prompt, slow = (shift(HARDER, "easy", "hard", shuffles=1, **options).ece for options in ({}, starved))
    assert slow["raw"] == prompt["raw"]
    assert all(slow[name] > prompt[name] + 5 for name in ("margin", "online_platt", "window_histogram"))


@pytest.mark.slow
def test_keep_prefers_agents_that_add_something_to_a_clone():
    trace = made_up({"best": 0.8, "b": 0.7, "c": 0.7, "noise": 0.1}, 400)
    tasks = [[*task, task[1]._replace(agent="clone")] for task in trace.tasks]
    result = keep(Trace("with a clone", tasks), 3, shuffles=1)
    assert result.kept[0] == "best"
    assert set(result.kept) == {"best", "b", "c"}
    assert result.kept_against["best_agent"].call == "better"


def test_keep_is_judged_on_tasks_that_did_not_pick():
    trace = joined(made_up({"early": 1.0, "late": 0.0}, 100), made_up({"early": 0.0, "late": 1.0}, 100))
    result = keep(replace(trace, chronological=True), 1)
    assert (result.kept, result.accuracy["kept"], result.tasks) == (["early"], 0, 100)
    assert result.kept_against["all"].call == "worse"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: shift(HARDER, "easy", "hart"), "Did you mean 'hard'"),
        (lambda: shift(HARDER, "easy", "easy"), "two different groups"),
        (lambda: shift(PEERS, "easy", "hard"), "no groups"),
        (lambda: keep(PEERS, 6), "from 1 to 5"),
        (lambda: replay(PEERS, agents=["zed"]), "no agent 'zed'"),
        (lambda: replay(PEERS, delay=-1), "delay must"),
        (lambda: replay(PEERS, vote="loudest"), "vote must"),
        (lambda: replay(Trace("open", [[Entry("1", "a", 1, None)]])), "too few known outcomes"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()
