"""One notion of agreement serves the vote and the grades."""

from collections import Counter

import pytest

from margin_agents import Agent, Decision, FeedbackConflictError, Kind, Router, batch
from margin_agents.chat import complete
from margin_agents.feedback.review_item import ReviewItem
from tests.support.simulation import responses

TOOLS = {"tools": [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]}


class ByInitial(Kind):
    name = "initial"

    def group(self, responses, task):
        return [ord(response.text[0]) if response.text else ord(response.answer[0]) for response in responses]


class ByDefaultGroup(Kind):
    name = "initial"

    def group(self, responses, task):
        return super().group([one.model_copy(update={"answer": one.answer[0]}) for one in responses], task)


class ByDivisor(Kind):
    """The task names the divisor."""

    name = "remainder"

    def group(self, responses, task):
        return [int(response.answer) % int(task) for response in responses]


def grades(router, key="k"):
    return [response.grade for response in router.decisions(key)[0].responses]


def saying(*replies, **options):
    agents = [Agent(lambda _, text=text, **params: text, name=f"agent{n}") for n, text in enumerate(replies)]
    return Router(agents, **options)


@pytest.mark.parametrize("kind", [ByInitial, ByDefaultGroup])
@pytest.mark.parametrize("truth", ["apple", "avocado"])
def test_a_kind_that_only_groups_is_graded_by_its_groups(kind, truth):
    router = Router()
    decision = router.decide(responses(a="apple", b="apricot", c="banana"), kind=kind(), key="k")
    assert router.feedback(decision.id, truth=truth) == 1
    assert grades(router) == [1, 1, 0]
    assert [router.feedback(decision.id, **form) for form in ({"truth": "almond"}, {"correct": True})] == [
        0,
        0,
    ]
    with pytest.raises(FeedbackConflictError):
        router.feedback(decision.id, truth="cherry")


@pytest.mark.parametrize(
    ("store_text", "truth", "right", "warned"),
    [(True, 23, [1, 1, 0], False), (False, 3, [1, 1, 0], False), (False, 23, [0, 0, 0], True)],
)
def test_a_kind_that_groups_by_the_task_needs_it_only_for_a_new_answer(
    store_text, truth, right, warned, caplog
):
    router = Router(store_text=store_text)
    router.decide(responses(a="3", b="13", c="4"), kind=ByDivisor(), task="10", key="k")
    router.feedback(key="k", truth=truth)
    assert (grades(router), "store_text=True" in caplog.text) == (right, warned)


def test_groups_that_come_out_differently_without_the_task_are_warned_of(caplog):
    class AnyCase(Kind):
        name = "any case"

        def group(self, responses, task):
            return [hash(one.answer.lower() if task else one.answer) for one in responses]

    router = Router()
    router.decide(responses(a="Oslo", b="oslo"), kind=AnyCase(), task="In any case", key="k")
    router.feedback(key="k", truth="OSLO")
    assert "differ from the vote's" in caplog.text


def test_a_truth_that_is_on_record_is_a_repeat_though_the_kind_now_grades_otherwise():
    class Exact(Kind):
        name = "initial"

    router = Router()
    decision = router.decide(responses(a="apple", b="apricot"), kind=Exact())
    router.feedback(decision.id, truth="avocado")
    router.decide(responses(a="x"), kind=ByInitial())
    assert router.feedback(decision.id, truth="avocado") == 0


def test_a_kind_with_both_compares_truths_by_same():
    class Both(ByInitial):
        def same(self, first, second):
            return len(first) == len(second)

    router = Router()
    router.decide(responses(a="apple", b="apricot", c="melon"), kind=Both(), key="k")
    router.feedback(key="k", truth="lemon")
    assert grades(router) == [1, 0, 1]


@pytest.mark.parametrize("params", [TOOLS, {}])
async def test_a_users_kind_may_have_the_name_of_one_of_ours(params):
    class Exact(Kind):
        name = "text"

    router = saying("Oslo", "oslo")
    await complete(router, "Where?", params, kind=Exact(), key="k")
    await complete(router, "Where?", params, kind="text", key="ours")
    for key in ("k", "ours"):
        router.feedback(key=key, truth="Oslo")
    assert (grades(router), grades(router, "ours")) == ([1, 0], [1, 1])


@pytest.mark.parametrize(("name", "ours"), [("number", 1.25), ("json", 1.25), ("text", "1.250")])
def test_a_users_kind_gets_none_of_the_ways_of_its_namesake(name, ours):
    own = type("Version", (Kind,), {"name": name})()
    router = saying("1.250")
    decision = router.ask("Which release?", kind=own)
    assert decision.value == "1.250"
    assert Decision(**router.ask("How much?", kind=name).model_dump()).value == ours
    assert ReviewItem.of(router._store, decision.id).form == "reply"
    rows = [{"question": "Which was first?", "answer": "0,5"}, {"question": "And then?", "answer": "1.250"}]
    predicted = batch.run(router, rows, kind=own)
    assert [row["prediction"] for row in predicted] == ["1.250"] * 2
    assert [router.decision(row["decision"]).winner.grade for row in predicted] == [0, 1]


def test_a_cascade_compares_each_pair_of_a_slow_kind_once():
    compared = Counter()

    class Counted(Kind):
        name, slow = "counted", True

        def same(self, first, second):
            compared[frozenset([first, second])] += 1
            return first == second

    router = saying(*"fbdaec", strategy="cascade", max_error=0.001, seed=0)
    for _ in range(5):
        compared.clear()
        assert len(router.ask("?", kind=Counted()).responses) == 6
        assert set(compared.values()) == {1}


@pytest.mark.parametrize("options", [{}, {"strategy": "cascade", "verifier": lambda task, answer: False}])
def test_answers_are_grouped_only_when_a_prediction_is_needed(options):
    sizes = []

    class Counted(ByInitial):
        def group(self, responses, task):
            sizes.append(len(responses))
            return super().group(responses, task)

    saying(*"abc", seed=0, **options).ask("?", kind=Counted())
    assert sizes == [3]


def test_a_users_kind_named_number_keeps_its_answer_as_text_in_the_store():
    class Digits(Kind):
        name = "number"

    router = Router()
    decision = router.decide(responses(a="007"), kind=Digits())
    assert (decision.value, router.decision(decision.id).value) == ("007", "007")
