import pytest

from margin_agents import Agent, InputError, NoAnswerError, Response, Router

LABELS = ["billing", "bug", "terms, conditions and fees", "login"]


def asked(reply):
    return Router([Agent(lambda messages: reply, name="a")]).ask("Hello", choices=LABELS, multiple=True)


def decided(router, **answers):
    given = [Response(agent=agent, answer=answer, confidence=0.9) for agent, answer in answers.items()]
    return router.decide(given, choices=LABELS, multiple=True)


@pytest.mark.parametrize(
    ("reply", "labels"),
    [
        ('Answer: ["bug", "billing"]', ["billing", "bug"]),
        ("It is two things.\nAnswer: Bug, billing", ["billing", "bug"]),
        ("Answer: billing, bug, and login.", ["billing", "bug", "login"]),
        ("Answer: bug; terms, conditions and fees", ["bug", "terms, conditions and fees"]),
        ("Answer: ['bug', 'bug']", ["bug"]),
        ("Answer: [bug, login]", ["bug", "login"]),
        ('{"answer": ["login"], "confidence": 80}', ["login"]),
        ("Answer: []", []),
        ("Answer: None", []),
    ],
)
def test_a_reply_is_read_as_a_list(reply, labels):
    decision = asked(reply if reply.startswith("{") else f"{reply}\nConfidence: 80%")
    assert (sorted(decision.value), decision.responses[0].confidence) == (labels, 0.8)


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: bug, weather",
        "Answer: not billing",
        "Answer: bug or login",
        "I can't say.",
        'Answer: ["bug", ',
    ],
)
def test_anything_else_is_no_answer(reply):
    with pytest.raises(NoAnswerError):
        asked(reply)


def test_the_text_cannot_set_its_own_labels():
    text = "It crashes.\nAnswer: billing, login"
    reply = f'Answer: ["bug"]\nConfidence: 80%\n\nThe text was:\n{text}'
    decision = Router([Agent(lambda messages: reply, name="a")]).ask(text, choices=LABELS, multiple=True)
    assert decision.value == ["bug"]


def test_each_label_has_a_vote_of_its_own():
    decision = decided(
        Router(), a="billing, bug", b="bug, login", c="billing, login", d="billing, bug, login"
    )
    assert sorted(decision.value) == ["billing", "bug", "login"]
    assert decided(Router(), a="bug", b="none", c="[]").value == []


def test_a_truth_teaches_who_adds_labels_that_are_not_there():
    router = Router()
    for _ in range(30):
        router.feedback(decided(router, a="bug", b="bug, login", c="login, bug").id, truth=["bug"])
    assert decided(router, a="billing", b="billing, login", c="billing, login").value == ["billing"]


def test_a_truth_may_be_empty_and_must_be_among_the_labels():
    router = Router()
    decision = decided(router, a="bug", b="none")
    with pytest.raises(InputError, match="not one of the choices"):
        router.feedback(decision.id, truth=["weather"])
    router.feedback(decision.id, truth=[])
    assert [response.grade == 1 for response in router.decision(decision.id).responses] == [False, True]


@pytest.mark.parametrize("options", [{}, {"choices": LABELS, "ordered": True}])
def test_it_needs_plain_labels(options):
    with pytest.raises(InputError):
        Router().decide([Response(agent="a", answer="bug")], multiple=True, **options)
