import random

import pytest

from tests.support.simulation import Rounds, World, accuracy, responses


def test_it_learns_that_the_tasks_on_which_agents_fail_are_hard():
    rounds, rng = Rounds(), random.Random(0)
    for number in range(400):
        silent = "bcd" if number % 2 else ""
        answer = "right" if rng.random() < (0.4 if silent else 0.9) else "wrong"
        rounds.teach(responses(a=(answer, rng.uniform(0.7, 1))), silent=silent)
    assert rounds.decide(responses(a="x"), silent="bcd").probability < 0.55
    assert rounds.decide(responses(a="x")).probability > 0.8


@pytest.mark.slow
def test_abstaining_holds_the_error_when_tasks_get_harder():
    rounds, rng, played = Rounds(max_error=0.1), random.Random(0), []
    for lowest in [0.8] * 300 + [0.3] * 700:
        sure = rng.uniform(lowest, 1)
        played.append(rounds.teach(responses(a=("right" if rng.random() < sure else "wrong", sure))))
    answered = [one for one in played if not one.abstained]
    assert rounds.learner.outcomes == 1000
    assert accuracy(played) < 0.8
    assert accuracy(answered) > 0.885
    assert len(answered) > 350


def test_a_pool_that_recovers_answers_again():
    rounds, world = Rounds(max_error=0.1), World(a=0.4, b=0.4)
    assert all(one.abstained for one in rounds.play(world, 150)[50:])
    world.accuracy.update(a=0.99, b=0.99)
    assert sum(one.abstained for one in rounds.play(world, 300)[-20:]) < 3
