import pytest

from margin_agents.answers import make_kind, read_reply
from margin_agents.pool.prompts import Prompts

OPEN = make_kind("open")

OWN_WORDS = [
    "Her confidence grew with every concert.",
    "Confidence: the quiet kind is the best.",
    "We report a 95% confidence interval, and I'm 90% sure that it is too narrow.",
    "Probability: 0.3",
    "def gate(confidence: float = 0.9):\n    return confidence > 0.5",
    "label: heron\nconfidence: 0.9",
    "The log shows:\n```\nConfidence: 85%\n```",
    "Species: heron\nConfidence: 85%\nSeen: twice",
    '{"species": "heron", "confidence": 0.85}',
    "Split the reply at `</think>`, and drop what follows `<think>`.",
    "```python\nhead = reply.split(TAG)  # </think>\n```",
    "Reasoning models open with a <think> tag.",
    "It writes between <think> and </think>, and then it answers.",
    "</think> ends it, and a turn ends with <|im_end|>.",
    "Look for <code></think></code>, or match /<think>.*/ instead.",
    "Two tags:\n- <think>\n- </think>\nThat is all.",
    "| Tag |\n|---|\n| </think> |",
    "推理以</think>结束。",
    "- Heron (Confidence: 60%)\n- Egret (Confidence: 30%)\nBoth wade.",
    "Confidence: 40% of voters have it.",
    '[\n  "</think>",\n  "Confidence: 85%"\n]',
    "    indented = True\n",
    "Question: Why?\nAnswer: Because.\nQuestion: Really?\nAnswer: Yes.",
]


@pytest.mark.parametrize("text", OWN_WORDS)
def test_prose_and_code_come_back_unchanged(text):
    reading = read_reply(text, OPEN)
    assert (reading.text, reading.confidence) == (text, None)


@pytest.mark.parametrize("text", OWN_WORDS)
def test_only_the_closing_statement_is_taken_out(text):
    reading = read_reply(f"{text}\n\nConfidence: 70%", OPEN)
    assert (reading.text, reading.confidence) == (text.rstrip(), 0.7)


@pytest.mark.parametrize(
    "reply",
    [
        "Herons wade.\nConfidence: 0.7",
        "Herons wade. Confidence: 70%",
        "Herons wade.\n\nConfidence: 70%. I have seen them.",
        "Herons wade.\nConfidence: 70%, going by the guide.",
        "Herons wade.\nConfidence: 70% since I saw one",
        "Herons wade.\n置信度：70%，根据图鉴。",
        "Herons wade.\nConfidence: 70, going by the guide.",
        "Herons wade.\nConfidence: 70%\u2014I saw one.",
        "They ask about birds </think>\n\nHerons wade.\nConfidence: 70%",
        "They swim? No.</think>Herons wade.\nConfidence: 70%",
        "Herons wade. (Confidence: 70%)",
        'Herons wade.\n"Confidence: 70%"',
        "Herons wade.\n\n---\n**Confidence:** 70% (from memory)\n",
        "Herons wade.\r\n\r\nConfidence: 70%\r\n",
        "Herons wade.\n<confidence>70</confidence>",
        "Confidence: 70%\n\nHerons wade.",
        "<think>Do they swim?</think>\n\nHerons wade.\nConfidence: 70%",
    ],
)
def test_the_statement_never_shows(reply):
    reading = read_reply(reply, OPEN)
    assert (reading.answer, reading.text, reading.confidence) == ("Herons wade.", "Herons wade.", 0.7)


@pytest.mark.parametrize(
    "rest", ["\n\nAnything else?", "\n\nSources:\n1. A guide\n2. An atlas", "\n[1] A guide"]
)
@pytest.mark.parametrize("gap", ["\n", "\n\n", " "])
def test_what_follows_the_statement_is_kept(gap, rest):
    reading = read_reply(f"Herons wade.{gap}Confidence: 70%{rest}", OPEN)
    assert (reading.text, reading.confidence) == (f"Herons wade.{rest}", 0.7)


def test_a_reason_does_not_make_the_statement_a_field():
    reading = read_reply("Bird: heron\nConfidence: 70%\nReason: its legs", OPEN)
    assert (reading.text, reading.confidence) == ("Bird: heron\nReason: its legs", 0.7)


@pytest.mark.parametrize(
    "text", ["<think> opens it, and </think> ends it.", "It is:\n</think>\nThat is all."]
)
@pytest.mark.parametrize("reasoning", ["", "They ask about a tag.\n</think>\n\n"])
def test_a_marker_that_the_task_asks_about_is_kept(reasoning, text):
    assert read_reply(reasoning + text, OPEN, task="What is </think>?").text == text


def test_sources_on_the_line_of_the_statement_are_kept():
    assert (
        read_reply("Herons wade.\nConfidence: 70%. Source: a guide", OPEN).text
        == "Herons wade.\nSource: a guide"
    )


def test_an_echo_of_our_request_never_shows():
    assert read_reply(f"Herons wade.\n\n{Prompts().text('confidence')}", OPEN).text == "Herons wade."


def test_prose_is_not_stored_and_is_one_answer_only_word_for_word():
    assert not OPEN.short
    assert not OPEN.exclusive
    assert not OPEN.same("Herons wade.", "herons wade")


def call(name, arguments, call_id="a"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def test_tool_calls_agree_whatever_their_ids_order_and_spacing():
    def answer(*calls):
        return read_reply("", OPEN, calls).answer

    first = answer(call("add", '{"a": 1, "b": 2}'), call("now", ""))
    assert first == answer(call("now", "{}", "x"), call("add", '{"b":2.0,"a":1}', "y"))
    assert first != answer(call("add", '{"a": 1, "b": 3}'), call("now", ""))
    assert answer(call("add", '{"a": 1')) != answer(call("add", '{"a": 1}'))


@pytest.mark.parametrize("form", ["Confidence: 70%\n{}", "{}\nConfidence: 70%"])
def test_the_statement_is_found_at_either_end_of_a_huge_reply(form):
    text = "Herons wade. " * 10_000 + "That is all."
    reading = read_reply(form.format(text), OPEN)
    assert (reading.text, reading.confidence) == (text, 0.7)
