"""Half of a surrogate pair can't be written as UTF-8, so it is replaced wherever it comes in."""

import json

import pytest

from margin_agents import Agent, Response, Router

HALF, MENDED = "a\udc80z", "a\ufffdz"


def printed(router, decision):
    return "".join(
        part.model_dump_json() for part in (decision, router.decision(decision.id), router.status())
    )


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"answer": HALF}, {}),
        ({"version": HALF}, {}),
        ({"text": HALF}, {}),
        ({"samples": [HALF]}, {}),
        ({"tool_calls": [{"function": {"name": HALF}}]}, {"kind": "open"}),
        ({}, {"task": HALF}),
        ({"answer": HALF}, {"choices": [HALF, "x"]}),
        ({"answer": json.dumps({HALF: HALF})}, {"per_field": True}),
        (
            {"answer": '{"n": 1}'},
            {"schema": {"properties": {"n": {}, HALF: {"default": 2}}}, "per_field": True},
        ),
    ],
    ids=ascii,
)
def test_in_what_is_given_to_decide(fields, options):
    router = Router(store_text=True)
    decision = router.decide([Response(**{"agent": "a", "answer": "x", **fields})], **options)
    router.feedback(decision.id, correct=True)
    assert MENDED in printed(router, decision)


def test_in_an_escape_of_a_reply_and_in_an_error():
    def failing(messages):
        raise ValueError(HALF)

    router = Router(
        [Agent(lambda messages: json.dumps({"answer": HALF}), name="a"), Agent(failing, name="b")]
    )
    decision = router.ask("Which?")
    assert (decision.answer, decision.failures[0].error) == (MENDED, f"ValueError: {MENDED}")
    assert MENDED in printed(router, decision)
