import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margin_agents.answers import make_kind, read_reply
from margin_agents.answers.parsing.streaming import ReplyStream, rest_of

BODIES = [
    "Oslo is the capital.",
    "My confidence interval is wide.\n\n- one\n- two",
    "```yaml\nconfidence: 0.9\nsize: 2\n```\nThat is all.",
    "Use `<think>` tags, if a < b.",
    "First.<think>hidden</think> Second.",
    "It goes between <think> and </think> as a rule.",
    "好的。",
]
OPENINGS = ["", "<think>\nhidden\n</think>\n\n", " <reasoning>hidden</reasoning>"]
ENDINGS = [
    "",
    "\nConfidence: 90%",
    "\n\n---\n**Confidence:** 90%\n",
    " Confidence: 90%",
    "\n<confidence>0.9</confidence>",
    "\nConfidence: 90%\n\nAsk me more!",
    "\nConfidence: 90%, from the atlas.",
    "\nConfidence: 90%\n\nSources:\n- an atlas\n- a guide",
]


def shown_of(pieces):
    return "".join(map(ReplyStream().feed, pieces))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(OPENINGS), st.sampled_from(BODIES), st.sampled_from(ENDINGS), st.integers(1, 9))
def test_the_pieces_add_up_to_the_text_of_the_decision(opening, body, ending, size):
    reply = opening + body + ending
    shown, text = (
        shown_of(reply[n : n + size] for n in range(0, len(reply), size)),
        read_reply(reply, make_kind("open")).text,
    )
    assert shown + rest_of(text, shown) == text
    assert len(shown) >= len(body.partition("<think>hidden")[0]) - 1


@pytest.mark.parametrize("size", [1, 5, 100])
@pytest.mark.parametrize(
    ("reply", "task", "text"),
    [
        ("Write:\n```\n<think>plan</think>\n```\nDone.", "", None),
        ("<think> opens it, and </think> closes it.", "What is <think>?", None),
        ("<think>An </analysis> is private.</think>Oslo.", "", "Oslo."),
        ("<|channel|>analysis<|message|>Bergen?<|channel|>final<|message|>Oslo.", "", "Oslo."),
    ],
)
def test_a_stream_takes_the_same_for_reasoning_as_the_whole_reply_does(reply, task, text, size):
    shown = "".join(map(ReplyStream(task).feed, (reply[n : n + size] for n in range(0, len(reply), size))))
    whole = read_reply(reply, make_kind("open"), task=task).text
    assert shown + rest_of(whole, shown) == whole == (text or reply)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Oslo", "Oslo"),
        ("Oslo.\nConf", "Oslo."),
        ("Oslo.\nConfer", "Oslo.\nConfer"),
        ("Confidence: 90%\nOslo", "Oslo"),
        ("<think>Bergen? No,", ""),
    ],
)
def test_only_what_may_be_ours_is_held_back(written, shown):
    assert shown_of(written) == shown


def test_after_endless_spaces_the_rest_waits_for_the_end():
    stream = ReplyStream()
    assert "".join(map(stream.feed, ["Herons", *[" " * 100] * 50, "wade."])) == "Herons"
