"""Under `choices`, a scope learns the task itself: what the agents' mistakes mean, and what the texts say."""

import random
from statistics import fmean

import pytest

from margin_agents import Agent, InputError, Response, Router, evaluation
from margin_agents.evaluation.orders import Schedule
from margin_agents.evaluation.prequential import play
from margin_agents.records import STUDENT
from margin_agents.store import upkeep
from tests.support.tickets import LABELS, WORDS, Tickets

ABC = ["a", "b", "c"]


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    is_shared = request.param == "postgresql"
    return request.getfixturevalue("postgres").new_store() if is_shared else str(tmp_path / "margin.db")


def said(**answers):
    return [Response(agent=agent, answer=answer, confidence=0.9) for agent, answer in answers.items()]


def taught(count, **options):
    router, tickets = Router(store_text=True, **options), Tickets()
    tickets.play(router, count)
    return router, tickets


def student_of(router):
    return router._async_store.students._by_scope["choice"][1].student


def on_refund(router, **options):
    return router.decide(said(x="billing"), choices=LABELS, task="money back, repay, refund", **options)


class TestProbabilities:
    def test_every_label_has_one_and_they_add_up(self):
        labels = [f"label {number}" for number in range(40)]
        decision = Router().decide(said(x="label 3", y="label 3", z="label 30"), choices=labels)
        assert list(decision.probabilities) == labels
        assert sum(decision.probabilities.values()) == pytest.approx(1)
        assert decision.probabilities["label 3"] == decision.probability
        assert (
            decision.probability > decision.probabilities["label 30"] > decision.probabilities["label 0"] > 0
        )

    def test_other_kinds_have_none(self):
        assert Router().decide(said(x="a")).probabilities == {}

    def test_the_store_gives_them_back(self):
        router, _ = taught(30)
        decision = on_refund(router)
        assert router.decision(decision.id).probabilities == decision.probabilities

    @pytest.mark.parametrize("check", ["verifier", "judges"])
    def test_a_check_moves_them(self, check):
        def is_b(task, answer):
            return answer == "b"

        router = Router(**{check: is_b if check == "verifier" else [is_b]})
        decision = router.decide(said(x="a", y="b"), choices=ABC)
        assert decision.answer == "b"
        assert sum(decision.probabilities.values()) == pytest.approx(1)
        assert decision.probabilities["b"] == decision.probability > decision.probabilities["a"]

    def test_without_outcomes_no_label_passes_the_agents_however_unsure_they_are(self):
        unsure = [Response(agent="x", answer="no", confidence=0.05)]
        decision = Router().decide(unsure, choices=["yes", "no"])
        assert (decision.answer, decision.agent) == ("no", "x")

    def test_trust_that_was_learned_without_labels_counts(self):
        router = Router(scope="both")
        for _ in range(40):
            router.feedback(router.decide(said(x="1", y="2", z="2")).id, truth="1")
        assert router.decide(said(x="a", y="b", z="b"), choices=ABC).answer == "a"


class TestConfusions:
    def confused(self, router):
        """The agent says `a` for `b`, and is right about `c`."""
        for number in range(60):
            answer, truth = ("a", "b") if number % 2 else ("c", "c")
            router.feedback(router.decide(said(x=answer), choices=ABC).id, truth=truth)
        return router.decide(said(x="a"), choices=ABC)

    def test_a_label_that_nobody_gave_wins_without_any_text(self):
        router = Router()
        decision = self.confused(router)
        assert (decision.answer, decision.agent, decision.winner.answer) == ("b", STUDENT, "b")
        assert decision.probability > 0.8
        assert router.decide(said(x="c"), choices=ABC).agent == "x"
        assert "No agent gave this label" in router.decision(decision.id).reason

    def test_the_student_is_no_agent_in_the_status(self):
        router = Router()
        self.confused(router)
        [scope] = router.status().scopes
        assert [own.agent for own in scope.agents] == [own.agent for own in scope.activity.agents] == ["x"]
        assert scope.activity.accuracy > 0.8 > scope.activity.of("x").accuracy

    @pytest.mark.parametrize(
        ("feedback", "grade"),
        [
            ({"correct": True}, 1),
            ({"correct": False}, 0),
            ({"truth": "b"}, 1),
            ({"outcomes": {"x": True}}, 0),
        ],
    )
    def test_its_answer_takes_any_feedback(self, feedback, grade):
        router = Router()
        decision = self.confused(router)
        router.feedback(decision.id, **feedback)
        assert router.decision(decision.id).winner.grade == grade

    def test_the_papers_vote_keeps_to_the_agents(self):
        assert self.confused(Router(vote="margin")).answer == "a"

    def test_a_reset_drops_them(self):
        router = Router()
        self.confused(router)
        upkeep.reset(router._store, "choice", "x")
        chances = router.decide(said(x="a"), choices=ABC).probabilities
        assert chances["b"] == pytest.approx(chances["c"])

    def test_a_decisions_responses_can_be_decided_again(self):
        router = Router()
        decision = self.confused(router)
        assert router.decide(decision.responses, choices=ABC).probabilities == decision.probabilities


class TestStudent:
    @pytest.mark.slow
    def test_the_pool_ends_far_ahead_of_its_agents(self):
        played = Tickets().play(Router(store_text=True), 200)[100:]
        assert fmean(right for _, right in played) > 0.9 > Tickets.ACCURACY + 0.2

    @pytest.mark.parametrize(
        "script", ["一丁七万丈三上下不与丐丑专且世", "абвгдежзиклмноп", "कखगघचछजझटठडढतथि"]
    )
    @pytest.mark.slow
    def test_any_script_will_do(self, script):
        played = Tickets(script).play(Router(store_text=True), 120)[80:]
        assert fmean(right for _, right in played) > 0.85

    def test_it_learns_nothing_from_the_agents_alone(self):
        router, tickets = (
            Router(store_text=True, judges=[lambda task, answer: answer == "billing"]),
            Tickets(),
        )
        tickets.play(router, 30, feedback=lambda decision, truth: None)
        assert on_refund(router).agent == "x"
        assert len(student_of(router)) == 0
        assert "labels" not in router._store.learner("choice").scorer().stored()

    def test_another_process_knows_the_same(self, store):
        router, _ = taught(60, store=store)
        assert on_refund(Router(store=store)).probabilities == pytest.approx(on_refund(router).probabilities)

    def test_a_rebuild_changes_nothing(self):
        router, _ = taught(60)
        before = on_refund(router).probabilities
        upkeep.rebuild(router._store, "choice")
        assert on_refund(router).probabilities == pytest.approx(before)

    def test_a_correction_and_forget_reach_it_in_every_process(self, store):
        (router, _), other = taught(60, store=store), Router(store=store, store_text=True)

        def chances():
            return other.decide(said(x="billing"), choices=LABELS, task="zyzzyva quokka").probabilities

        assert chances()["login"] < 0.3
        decision = router.decide(said(x="billing"), choices=LABELS, task="zyzzyva quokka", user="kim")
        router.feedback(decision.id, truth="login")
        assert chances()["login"] > 0.5
        router.feedback(decision.id, truth="delivery", replace=True)
        assert chances()["delivery"] > 0.5 > chances()["login"]
        router.forget(user="kim")
        assert chances()["delivery"] < 0.3

    def test_a_task_that_is_asked_again_never_sees_its_own_truth(self):
        router, _ = taught(60)

        def asked(key):
            return router.decide(said(x="billing"), choices=LABELS, task="zyzzyva quokka", key=key)

        first = asked("row 1")
        router.feedback(first.id, truth="login")
        assert asked("row 1").probabilities["login"] == pytest.approx(first.probabilities["login"], abs=0.05)
        assert asked("row 2").answer == "login"

    def test_an_embedding_takes_the_place_of_the_letters(self, store):
        batches = []

        def embed(texts):
            batches.append(len(texts))
            hints = [[*words, "quokka"] if label == "login" else words for label, words in WORDS.items()]
            return [[sum(word in text for word in words) for words in hints] for text in texts]

        taught(40, store=store)
        decision = Router(store=store, embed=embed).decide(said(x="billing"), choices=LABELS, task="quokka")
        assert (decision.answer, len(batches)) == ("login", 2)
        with pytest.raises(InputError, match="as many vectors"):
            on_refund(Router(store=store, embed=lambda texts: [1.0]))

    def test_options_that_need_text_say_so_until_some_is_stored(self, store):
        assert "store_text=True" in on_refund(Router(store=store, examples=3)).warnings[0]
        assert on_refund(Router(store=store, examples=3, store_text=True)).warnings == []
        taught(5, store=store)
        assert on_refund(Router(store=store, examples=3)).warnings == []

    @pytest.mark.slow
    def test_complaints_alone_do_not_turn_it_against_the_agents(self):
        router, tickets = Router(), Tickets()
        tickets.ACCURACY = 0.85

        def complain(decision, truth):
            if decision.answer != truth:
                router.feedback(decision.id, truth=truth)

        played = tickets.play(router, 500, complain)[100:]
        assert fmean(right for _, right in played) > 0.8
        assert fmean(own.probability - right for own, right in played) == pytest.approx(0, abs=0.1)

    def test_under_an_audit_it_learns_from_the_drawn_tasks_alone(self):
        router = Router(store_text=True, audit=0.3, seed=0)
        played = Tickets().play(router, 20)
        on_refund(router)
        assert 0 < len(student_of(router)) == sum(decision.audit for decision, _ in played) < 20

    def test_labels_may_change(self):
        router, _ = taught(60)
        decision = router.decide(said(x="other"), choices=["other", "refund"], task="money back, repay")
        assert list(decision.probabilities) == ["other", "refund"]
        assert router.decide(said(x="p"), choices=["p", "q"], task="money back, repay").answer == "p"

    @pytest.mark.slow
    def test_thumbs_teach_it(self):
        router = Router(store_text=True)

        def thumb(decision, truth):
            router.feedback(decision.id, correct=decision.answer == truth)

        assert fmean(right for _, right in Tickets().play(router, 200, thumb)[120:]) > 0.85

    @pytest.mark.slow
    def test_replay_shows_the_same_gain(self, store):
        played = Tickets().play(Router(store=store, store_text=True), 100)
        trace = evaluation.read_history(store)
        run = play(trace, Schedule(0).orders(range(100))[0], Router().options)
        assert run.right["learned"].tolist() == [right for _, right in played]
        assert run.probability.tolist() == pytest.approx([own.probability for own, _ in played])


@pytest.mark.parametrize("strategy", ["cascade", "route"])
class TestFirstStep:
    def play(self, count, **options):
        tickets = Tickets()
        router = Router(tickets.agents(), store_text=True, seed=0, **options)
        return router, tickets.ask(router, count)

    @pytest.mark.slow
    def test_when_it_is_sure_nobody_is_called_but_for_a_small_share(self, strategy):
        router, played = self.play(260, strategy=strategy)
        assert all(decision.agent != STUDENT for decision, _ in played[:3])
        alone = [(own, right) for own, right in played[160:] if [r.agent for r in own.responses] == [STUDENT]]
        assert 60 < len(alone) < 100
        assert fmean(right for _, right in alone) > 0.95
        decision = router.decision(alone[-1][0].id)
        assert decision.cost == 0
        assert decision.not_asked == dict.fromkeys("xy", "The student was sure of the label.")
        assert router.status().scopes[0].activity.without_a_call >= len(alone)
        assert len(router.ask("zyzzyva quokka", choices=LABELS).responses[0].agent) == 1


class TestDistributions:
    def test_one_supplies_the_answer_and_the_confidence(self):
        response = Response(agent="x", probabilities={"a": 0.2, "b": 0.7})
        assert (response.answer, response.confidence, response.source) == ("b", 0.7, "distribution")

    @pytest.mark.parametrize(
        "bad", [{}, {"a": 0}, {"a": 1.4}, {"a": 0.8, "b": 0.8}, {"a": float("nan")}, [1]]
    )
    def test_an_impossible_one_is_refused(self, bad):
        with pytest.raises(InputError, match="probabilities"):
            Response(agent="x", answer="a", probabilities=bad)

    def test_an_unknown_label_costs_the_agent_its_vote(self):
        given = [Response(agent="x", probabilities={"a": 0.6, "z": 0.4}), *said(y="b")]
        assert [own.agent for own in Router().decide(given, choices=ABC).failures] == ["x"]

    def test_its_order_shows_before_any_outcome(self):
        given = [Response(agent="x", probabilities={"A": 0.6, "c": 0.35, "b": 0.05})]
        chances = Router().decide(given, choices=ABC).probabilities
        assert chances["a"] > chances["c"] > 2 * chances["b"]

    @pytest.mark.slow
    def test_the_bias_of_a_lone_agent_is_corrected(self):
        router, rng, ours, its = Router(), random.Random(0), [], []
        for _ in range(400):
            truth = rng.choice(["yes", "no"])
            chance = rng.uniform(0.9, 1) if truth == "yes" else rng.uniform(0.3, 0.88)
            given = Response(agent="x", probabilities={"yes": chance, "no": 1 - chance})
            decision = router.decide([given], choices=["yes", "no"])
            router.feedback(decision.id, truth=truth)
            ours.append(decision.answer == truth)
            its.append(given.answer == truth)
        assert fmean(ours[200:]) > 0.9 > 0.75 > fmean(its[200:])


class TestRatings:
    @pytest.mark.parametrize("confidences", [(0.9, 0.9, 0.9), (0.99, 0.7, 0.9), (None, None, None)])
    def test_the_votes_meet_in_the_middle(self, confidences):
        given = [
            Response(agent=agent, answer=answer, confidence=confidence)
            for agent, answer, confidence in zip("xyz", (1, 4, 5), confidences, strict=True)
        ]
        assert Router().decide(given, choices=range(1, 6), ordered=True).answer == "4"

    def test_a_vote_does_not_count_against_its_own_level(self):
        given = [Response(agent=agent, answer=answer) for agent, answer in zip("xyz", (4, 4, 2), strict=True)]
        chances = Router().decide(given, choices=range(1, 6), ordered=True).probabilities
        assert chances["4"] > chances["2"] >= chances["1"] - 1e-9

    @pytest.mark.parametrize("reply", ["4/5", "4 out of 5", "4 stars", "4.0", "**4** / 5"])
    def test_a_rating_out_of_the_highest_is_no_fraction(self, reply):
        router = Router([Agent(lambda messages: f"Answer: {reply}\nConfidence: 90%", name="x")])
        assert router.ask("Quick and friendly.", choices=range(1, 6), ordered=True).answer == "4"

    @pytest.mark.parametrize("reply", ["4/10", "3.5", "3 or 4", "2 out of 3"])
    def test_another_scale_is_no_answer(self, reply):
        pool = [Agent(lambda m, text=text: f"Answer: {text}", name=text) for text in (reply, "1")]
        decision = Router(pool).ask("Quick and friendly.", choices=range(1, 6), ordered=True)
        assert [failure.agent for failure in decision.failures] == [reply]

    @pytest.mark.parametrize("choices", [None, {1, 2, 3}])
    def test_they_need_an_order(self, choices):
        with pytest.raises(InputError, match="lowest to highest"):
            Router().decide(said(x="1"), choices=choices, ordered=True)
