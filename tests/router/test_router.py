import asyncio
import math
import pickle

import pytest

from margin_agents import Agent, Decision, InputError, Kind, NoAnswerError, Response, Router
from margin_agents.learning.scorers import answers
from margin_agents.router.inputs import MAX_TASK
from tests.support.simulation import counts, learned, responses


def saying(name, answer, confidence="90%", **options):
    return Agent(lambda messages: f"Answer: {answer}\nConfidence: {confidence}", name=name, **options)


def broken(name):
    return Agent(lambda messages: 1 / 0, name=name)


def test_the_loop_from_ask_to_feedback():
    router = Router([saying("a", "391"), saying("b", "391.0", "60%"), saying("c", "381", "95%"), broken("d")])
    decision = router.ask("What is 17 * 23?", kind="number")
    assert (decision.answer, decision.agent, decision.evidence) == ("391", "a", 0)
    assert [failure.agent for failure in decision.failures] == ["d"]
    assert Decision.model_validate_json(decision.model_dump_json()) == decision
    assert router.feedback(decision.id, truth=391) == 1
    assert {name: agent.accuracy for name, agent in learned(router, "number").items()} == {
        "a": 1,
        "b": 1,
        "c": 0,
        "d": None,
    }
    assert router.ask("And again?", kind="number").evidence == 1


async def test_both_forms_work_inside_a_running_loop():
    router = Router([saying("a", "Oslo")])
    decisions = [router.ask("?"), *await asyncio.gather(*(router.aask("?") for _ in range(20)))]
    assert sum(await asyncio.gather(*(router.afeedback(one.id, correct=True) for one in decisions))) == 21
    assert counts(router) == {"a": 21}


def test_no_answer_lists_each_cause_and_survives_pickling():
    with pytest.raises(NoAnswerError, match=r"(?s)a: .*zero.*b: .*zero") as caught:
        Router([broken("a"), broken("b")]).ask("?")
    assert pickle.loads(pickle.dumps(caught.value)).failures == caught.value.failures


def test_cost_is_summed_and_unknown_is_not_zero():
    assert Router([saying("a", "x", cost=0.25), saying("b", "x", cost=0.5)]).ask("?").cost == 0.75
    assert Router([saying("a", "x", cost=0.25), saying("b", "x")]).ask("?").cost is None


def test_scopes_and_sources_are_learned_apart():
    router = Router(scope="support")
    for given, scope in ((("x", 0.9), None), (("x", None), None), (("x", 0.9), "sales")):
        router.feedback(router.decide(responses(a=given), scope=scope).id, correct=True)
    found = [(scope.scope, agent.source) for scope in router.status().scopes for agent in scope.agents]
    assert found == [("sales", "verbalized"), ("support", "verbalized"), ("support", "unstated")]


@pytest.mark.slow
def test_a_reply_without_a_confidence_earns_its_observed_accuracy():
    router = Router()
    for number in range(200):
        router.feedback((decision := router.decide(responses(a=("x", None)))).id, correct=number % 5 > 0)
    assert decision.winner.confidence is None
    assert decision.winner.calibrated == pytest.approx(0.8, abs=0.03)


def test_only_a_label_can_win_or_be_the_truth():
    router = Router()
    decision = router.decide(responses(a=("SPAM", 0.2), b="eggs", c="eggs"), choices=["spam", "ham"])
    assert (decision.answer, len(decision.failures)) == ("spam", 2)
    with pytest.raises(InputError, match="ham"):
        router.feedback(decision.id, truth="eggs")


def test_a_new_version_starts_anew_and_late_feedback_stays_with_the_old(tmp_path):
    old, new = (Router([saying("a", "x", version=v)], store=tmp_path / "s.db") for v in "12")
    for late in [old.ask("?") for _ in range(3)]:
        new.feedback(late.id, correct=False)
    assert old.ask("?").winner.calibrated < 0.8
    assert new.ask("?").winner.calibrated == 0.9


def test_the_first_live_version_inherits_answers_gathered_elsewhere(tmp_path):
    first, second = (Router([saying("a", "x", version=v)], store=tmp_path / "s.db") for v in "12")
    first.feedback(first.decide(responses(a="x")).id, correct=False)
    first.feedback(first.ask("?").id, correct=False)
    assert counts(first) == {"a": 2}
    assert second.ask("?").winner.calibrated == 0.9


class Anagram(Kind):
    name = "anagram"

    def same(self, first, second):
        return sorted(first) == sorted(second)


def test_a_kind_of_ones_own_takes_a_truth_only_where_it_is_known(tmp_path):
    router = Router(store=tmp_path / "s.db")
    decision = router.decide(responses(a=("stop", 0.5), b=("pots", 0.6), c="go"), kind=Anagram())
    assert decision.answer == "pots"
    with pytest.raises(InputError, match="outcomes="):
        Router(store=tmp_path / "s.db").feedback(decision.id, truth="tops")
    router.feedback(decision.id, truth="tops")
    assert [agent.accuracy for agent in learned(router, "anagram").values()] == [1, 1, 0]


class TestVerifier:
    def test_a_pass_outranks_the_vote_and_every_grade_teaches(self):
        seen = []

        def is_prime(task, answer):
            seen.append((task, answer))
            return answer == "7"

        router = Router([saying("a", 9), saying("b", 9), saying("c", 7, "10%")], verifier=is_prime)
        decision = router.ask("Name a prime.")
        assert (decision.answer, decision.verified, decision.probability > 0.98) == ("7", True, True)
        assert sorted(seen) == [("Name a prime.", "7"), ("Name a prime.", "9")]
        assert counts(router) == {"a": 1, "b": 1, "c": 1}

    def test_the_votes_probability_learns_from_its_own_winner(self):
        router, given = Router(), responses(a="9", b="9", c=("7", 0.1))
        before = router.decide(given).probability
        router.decide(given, verifier=lambda task, answer: answer == "7")
        assert router._store.learner("text").scorer().plain.probability.mean[0] < answers.PRIOR.mean[0]
        assert router.decide(given).probability < before

    def test_among_passes_the_vote_decides(self):
        async def passes(task, answer):
            return answer != "z"

        given = responses(a=("x", 0.5), b=("x", 0.5), c=("y", 0.7), d="z", e="z")
        assert Router(verifier=passes).decide(given).answer == "x"

    def test_an_answer_that_failed_is_not_passed_off_as_likely(self):
        decision = Router(verifier=lambda task, answer: False, max_error=0.2).decide(responses(a="x", b="x"))
        assert (decision.verified, decision.probability < 0.05, decision.abstained) == (False, True, True)

    def test_an_unchecked_answer_outranks_a_failed_one(self):
        router = Router(verifier=lambda task, answer: False if answer == "x" else None)
        assert router.decide(responses(a="x", b="x", c="y")).answer == "y"
        assert counts(router) == {"a": 1, "b": 1, "c": 0}

    @pytest.mark.parametrize("verifier", [lambda task, answer: 1 / 0, lambda task, answer: math.nan])
    def test_a_broken_one_loses_no_answer_and_teaches_nothing(self, verifier):
        router = Router(verifier=verifier)
        decision = router.decide(responses(a="x"))
        assert (decision.answer, decision.verified, len(decision.warnings)) == ("x", False, 1)
        assert counts(router) == {"a": 0}

    def test_the_cascade_stops_at_the_first_pass(self):
        agents = [saying("a", "no"), saying("b", "yes"), saying("c", "yes")]
        router = Router(agents, strategy="cascade", seed=0, verifier=lambda task, answer: answer == "yes")
        assert [response.agent for response in router.ask("?").responses] == ["a", "b"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Router().ask("?"), "pool is empty"),
        (lambda: Router([saying("a", "x")]).ask("  "), "task is empty"),
        (lambda: Router([saying("a", "x")]).ask([]), "task is empty"),
        (lambda: Router([saying("a", "x")]).ask(["hello"]), "list of messages"),
        (lambda: Router([saying("a", "x")]).ask("x" * (MAX_TASK + 1)), "limit"),
        (lambda: Router([saying("a", "x")]).ask("?", knd="number"), "Did you mean 'kind'"),
        (lambda: Router([saying("a", "x")]).ask("?", kind="numbr"), "number"),
        (lambda: Router([saying("a", "x")]).ask("?", key="a\0b"), "printable"),
        (lambda: Router([saying("a", "x"), saying("a", "y")]), "named 'a'"),
        (lambda: Router(stratgy="cascade"), "Did you mean 'strategy'"),
        (lambda: Router(vote="majority"), "'learned' or 'margin'"),
        (lambda: Router(max_error=10), "less than 1, such as 0.1"),
        (lambda: Router(audit=math.nan), "such as 0.02"),
        (lambda: Router(verifier=True), "function"),
        (lambda: Router(store=""), "file path"),
        (lambda: Router(store="mysql://user@127.0.0.1/db"), "postgresql://"),
        (lambda: Router().decide([]), "one or more"),
        (lambda: Router().decide(responses(a="x") * 2), "name of its own"),
        (lambda: Response(agent="a", answer="x", confidence=math.nan), "0 to 1"),
        (lambda: Response(agent="a", answer="x", confidence=85), "0 to 1"),
        (lambda: Router().feedback("id"), "exactly one"),
        (lambda: Router().feedback("id", truth="x", correct=True), "exactly one"),
        (lambda: Router().feedback("id", correct="no"), "True or False"),
        (lambda: Router().feedback("id", outcomes={"a": math.nan}), "0 to 1"),
        (lambda: Router().feedback(correct=True), "by key="),
        (lambda: Router().status("nowhere"), "no scope"),
    ],
)
def test_bad_input_says_how_to_mend_it(call, message):
    with pytest.raises(InputError, match=message):
        call()
