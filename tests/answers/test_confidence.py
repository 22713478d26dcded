import pytest

from margin_agents.answers import make_kind, read_reply
from margin_agents.answers.parsing.reply import MAX_REPLY


def read(reply, kind="text"):
    reading = read_reply(reply, make_kind(kind))
    return reading.answer, reading.confidence


@pytest.mark.parametrize(
    ("statement", "confidence"),
    [
        ("Confidence: 65", 0.65),
        ("Confidence: 65%", 0.65),
        ("Confidence: 0.65", 0.65),
        ("Confidence: 0,65", 0.65),
        ("Confidence: .65", 0.65),
        ("Confidence: 65/100", 0.65),
        ("Confidence: 6.5/10", 0.65),
        ("Confidence: 13 out of 20", 0.65),
        ("**Confidence:** 65%", 0.65),
        ("**Confidence**: **65%**", 0.65),
        ("<confidence>65</confidence>", 0.65),
        ("confidence level = 65 percent", 0.65),
        ("Confidence (0-100): 65", 0.65),
        ("- Confidence: about 65 % (the maps differ)", 0.65),
        ("Confidence: medium (65%)", 0.65),
        ("Confidence: 60-70%", 0.65),
        ("Confidence:\n65%", 0.65),
        ("### Confidence\n65%", 0.65),
        ("Confidence in my answer: 65%", 0.65),
        ('"Confidence: 65%"', 0.65),
        (r"Confidence: $65\%$", 0.65),
        ("My confidence is 65%.", 0.65),
        ("I'm 65% sure.", 0.65),
        ("Probability: 0.65.", 0.65),
        ("Confidence: 1", 1),
        ("Confidence: 1%", 0.01),
        ("Confidence: 0", 0),
        ("Confidence: 0.4%", 0.004),
        ("Confidence: 130", None),
        ("Confidence: 11/10", None),
        ("Confidence: 5/0", None),
        ("Confidence: -20%", None),
        ("Confidence: N/A", None),
        ("Confidence: high", None),
        ("Confidence: <0-100>%", None),
    ],
)
def test_a_statement_is_read_and_leaves_the_text(statement, confidence):
    reading = read_reply(f"Answer: Quito\n{statement}", make_kind())
    assert (reading.answer, reading.confidence, reading.text) == ("Quito", confidence, "Answer: Quito")


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: Quito | Confidence: 60%",
        "Answer: Quito, confidence: 60%",
        "Answer: Quito (Confidence: 60%)",
        "Answer: Quito (60% sure)",
        "Answer - Quito\nConfidence - 60%",
        "Answer: Quito\nConfidence: 60%\nThe reason for my answer: an atlas.",
        "Guess: Quito\nProbability: 0.6",
        "Confidence: 60%\nAnswer: Quito",
        "Quito\r\nConfidence: 60%\r\n",
        "**Final answer: Quito**\n\nConfidence: 60%",
        "## Answer\n\nQuito\n\nConfidence: 60%",
        "<answer>Quito</answer><confidence>0.6</confidence>",
        "It lies in the Andes, so the answer is Quito. Confidence: 60%",
        '{"answer": "Quito", "confidence": 0.6}',
        '{"confidence": "60%", "answer": "Quito"}',
        '```json\n{\n  "Guess": "Quito",\n  "Probability": 0.6\n}\n```',
        "{'answer': 'Quito', 'confidence': 0.6}",
        '{"answer": "Quito", "confidence": 0.6, "reasoning": "A first guess: Cuenca."}',
        "Answer: Quito\nConfidence: 60%\nSo the final answer is Quito.",
        "Answer: Quito\nConfidence: 60%\nThe answer is well known.",
        "Answer: Quito\nConfidence: 60%\n\nQuestion: And of Chile?\nAnswer: Santiago\nConfidence: 99%",
    ],
)
def test_layouts(reply):
    assert read(reply) == ("Quito", 0.6)


@pytest.mark.parametrize(
    "reply",
    [
        "<think>Answer: Cuenca\nConfidence: 20%</think>\nAnswer: Quito\nConfidence: 60%",
        "Answer: Cuenca\nConfidence: 20%\n</think>\n\nAnswer: Quito\nConfidence: 60%",
        "Well.\n<think>Answer: Cuenca</think>Answer: Quito\nConfidence: 60%",
    ],
)
def test_the_answer_after_the_reasoning_counts(reply):
    reading = read_reply(reply, make_kind())
    assert (reading.answer, reading.confidence) == ("Quito", 0.6)
    assert "Cuenca" not in reading.text


@pytest.mark.parametrize("kind", ["text", "number", "open", "json"])
def test_reasoning_that_never_ends_holds_no_answer(kind):
    assert read("<think>\nAnswer: 4\nConfidence: 90%", kind) == (None, None)


@pytest.mark.parametrize(
    ("reply", "confidence"),
    [
        ("Answer: Cuenca\nConfidence: 90%\nNo, that is wrong.\nAnswer: Quito\nConfidence: 60%", 0.6),
        ("Confidence: 90%\nAnswer: Cuenca\nConfidence: 60%\nAnswer: Quito", 0.6),
        ("Answer: Cuenca\nConfidence: 90%\nAnswer: Quito", None),
        ("Answer: Cuenca\nConfidence: 90%\nAnswer: Quito\nConfidence: N/A", None),
        ("Answer: Cuenca\nConfidence: 90%\nWait, the answer is Quito.", None),
    ],
)
def test_a_correction_has_only_its_own_confidence(reply, confidence):
    assert read(reply) == ("Quito", confidence)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Probability: 1/4\nAnswer: 0.25", ("0.25", None)),
        ("Answer: 0.25\nThat is a probability of 0.25.", ("0.25", None)),
        ("Answer: 0.25\nProbability: 0.25\nConfidence: 90%", ("0.25", 0.9)),
        ("The width of the 95% confidence interval is 3", ("3", None)),
        ("Answer: 12, with 80% confidence", ("12", 0.8)),
        ("12\nConfidence: 80%", ("12", 0.8)),
        ("Confidence: 80%", (None, 0.8)),
    ],
)
def test_the_answer_and_the_confidence_are_not_taken_for_each_other(reply, expected):
    assert read(reply, "number") == expected


def test_a_reply_past_the_limit_holds_no_answer():
    tail = "\nAnswer: 4"
    assert read(" " * (MAX_REPLY + 1 - len(tail)) + tail) == (None, None)
