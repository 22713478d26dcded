import itertools

import numpy as np
import pytest

from margin_agents import MarginCalibrator
from margin_agents.evaluation import calibrators, choices
from margin_agents.evaluation.calibrators import Stream
from margin_agents.evaluation.metrics import Bootstrap, Estimate, ece, measures
from margin_agents.evaluation.orders import Schedule
from margin_agents.evaluation.trace import Entry, Trace
from margin_agents.learning.calibration import Settings
from tests.support.traces import made_up

METHODS = calibrators.rivals() | {"margin": calibrators.margin(Settings())}


def test_measures_by_hand():
    task, stated, right = np.array([0, 0, 1, 1]), np.array([1, 0.9, 0.2, 0.2]), np.array([1.0, 0, 1, 0])
    found = {name: draws[0] for name, draws in measures(Bootstrap(2), task, stated, right).items()}
    assert found == pytest.approx({"ece": (90 + 60) / 4, "brier": (81 + 64 + 4) / 4, "pairwise": 75})
    assert ece(stated, right) == pytest.approx(found["ece"])


def test_pairwise_resolution_equals_a_count_of_all_pairs():
    trace = made_up(dict.fromkeys("abcde", 0.6), 60)
    duels = [
        (one.confidence > other.confidence) + (one.confidence == other.confidence) / 2
        for task in trace.tasks
        for one, other in itertools.product(task, task)
        if one.correct > other.correct
    ]
    found = measures(Bootstrap(60), trace.task, trace.confidence, trace.correct)["pairwise"][0]
    assert found == pytest.approx(100 * np.mean(duels))


def test_clones_add_no_certainty_because_tasks_are_resampled():
    alone = made_up({"a": 0.5}, 400)
    clones = Trace("clones", [[task[0]._replace(agent=name) for name in "abcdefghi"] for task in alone.tasks])
    _, low, high = choices.accuracy(clones, Bootstrap(400), choices.baselines(clones)["random"])
    assert high - low == pytest.approx(2 * 1.96 * 50 / 20, rel=0.1)


def test_pairing_finds_a_lead_that_separate_intervals_miss():
    tasks = [
        [Entry(str(n), "a", 1, float(n < 210)), Entry(str(n), "b", 1, float(n < 200))] for n in range(400)
    ]
    trace, bootstrap = Trace("close", tasks), Bootstrap(400)
    a, b = (choices.of_agent(trace, name) for name in "ab")
    assert choices.accuracy(trace, bootstrap, a).low < choices.accuracy(trace, bootstrap, b).value
    lead, count = choices.lead(trace, bootstrap, a, b)
    assert (lead.value, lead.call(count)) == (pytest.approx(2.5), "better")


def test_equal_agents_are_seldom_told_apart():
    bootstrap, calls = Bootstrap(100), []
    for seed in range(100):
        trace = made_up({"a": 0.7, "b": 0.7}, 100, seed=seed)
        lead, count = choices.lead(trace, bootstrap, *(choices.of_agent(trace, name) for name in "ab"))
        calls.append(lead.call(count))
    assert calls.count("too close to call") >= 90


def test_a_few_tasks_decide_nothing():
    assert Estimate(100, 100, 100).call(5) == "too close to call"


def test_selection_baselines_by_hand():
    def task(name, *answers):
        return [Entry(name, a, c, float(x == "T"), x) for a, (x, c) in zip("abc", answers, strict=False)]

    tasks = [
        task("outvoted", ("T", 0.9), ("x", 0.3), ("x", 0.3)),
        task("tied", ("T", 0.5), ("x", 0.6)),
        task("hopeless", ("x", 1), ("y", 1), ("z", 1)),
    ]
    trace = Trace("hand", tasks)
    found = {
        name: choices.accuracy(trace, Bootstrap(3), one).value
        for name, one in choices.baselines(trace).items()
    }
    right = {"random": 1 / 3 + 1 / 2, "best_agent": 2, "majority": 1 / 2, "raw": 1, "oracle": 2}
    assert found == pytest.approx({name: 100 * count / 3 for name, count in right.items()})


def test_an_agent_that_was_seldom_there_is_not_the_best():
    trace = made_up({"steady": 0.8}, 50)
    trace.tasks[0].append(Entry("0", "lucky", 1, 1.0))
    assert choices.best_agent(trace) == "steady"


@pytest.mark.parametrize("name", [name for name in METHODS if name != "raw"])
def test_each_calibrator_finds_a_known_overconfidence(name):
    random = np.random.default_rng(0)
    stated = random.choice([0.1, 0.75, 0.95], 6000)
    truth = 1 / (1 + ((1 - stated) / stated) ** (1 / 3))  # a temperature of 3
    outcomes = (random.random(6000) < truth) * 1.0
    found = METHODS[name](Stream(stated, outcomes, 3000, stated[3000:], np.arange(3000, 6000)))
    for value in (0.1, 0.75, 0.95):
        here = stated[3000:] == value
        assert found[here].mean() == pytest.approx(truth[3000:][here][0], abs=0.04)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("outcomes", [[], [1.0] * 20, [0.0] * 20])
def test_calibrators_cope_with_no_lessons_and_with_one_sided_ones(name, outcomes):
    count, asked = len(outcomes), np.array([0, 0.5, 1])
    found = METHODS[name](Stream(np.ones(count), np.array(outcomes), count, asked, np.full(3, count)))
    assert ((found >= 0) & (found <= 1)).all()
    if not count:
        assert found == pytest.approx(asked, abs=0.002)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("delay", [0, 7])
def test_no_calibrator_sees_an_outcome_before_it_is_due(name, delay):
    def predictions(trace):
        (order,) = Schedule(0, delay).orders(range(60))
        return calibrators.calibrated(trace, list(calibrators.streams(trace, order, 30, 30)), METHODS[name])

    trace = made_up({"a": 0.6}, 60)
    flipped = [[one._replace(correct=1 - one.correct) for one in task] for task in trace.tasks]
    before = predictions(trace)
    for place in (30, 45):
        after = predictions(Trace("changed", trace.tasks[: place - delay] + flipped[place - delay :]))
        assert after[30 : place + 1].tolist() == before[30 : place + 1].tolist()


def test_the_margin_row_is_the_public_calibrator():
    trace, calibrator, expected = made_up({"a": 0.4, "b": 0.9}, 50), MarginCalibrator(), []
    for entry in trace.rows:
        expected.append(calibrator.calibrate(entry.agent, entry.confidence))
        calibrator.update(entry.agent, entry.confidence, entry.correct)
    split = list(calibrators.streams(trace, Schedule(0).orders(range(50))[0], 0, 0))
    assert calibrators.calibrated(trace, split, METHODS["margin"]).tolist() == expected
