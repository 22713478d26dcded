"""A reply is read as its writer meant it, or not at all."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margin_agents.answers import make_kind, read_reply
from margin_agents.errors import InputError
from margin_agents.verify import CodeKind

KINDS = {name: make_kind(name) for name in ("text", "number", "choice", "math", "json", "open")}
KINDS |= {"mail": make_kind(choices=["phishing", "genuine"]), "yes": make_kind(choices=["yes", "no"])}
KINDS |= {"code": CodeKind(probe=False)}

CLEAR = [
    ("number", "Antwort: 64\nSicherheit: 70%", "64", 0.7),
    ("number", "64\nVissuus: 70%", "64", None),
    ("text", "答え：札幌\n確信度：60%", "札幌", 0.6),
    ("text", "Tromsø\nConfidence: 60%\nGlad to be of use", "Tromsø", 0.6),
    ("number", "Answer: minus 9 degrees", "-9", None),
    ("number", "Answer: \u20119", "-9", None),
    ("number", "Answer: (£75.50)", "-75.5", None),
    ("number", "Answer: 1.5 lakh", "150000", None),
    ("number", "Answer: €7m", "7000000", None),
    ("number", "Answer: 6.1 \u00d7 10⁻³", "0.0061", None),
    ("number", "Answer: -3¼", "-3.25", None),
    ("number", r"Answer: 0.1\overline{6}", "1/6", None),
    ("number", "## Answer\nThe 4 boxes hold:\n**52**", "52", None),
    ("number", "结果答案是52。", "52", None),
    ("number", "Answer: 52\nI verified the answer: all 4 sums match.", "52", None),
    ("number", "Answer: 52\nWait, I dropped a box.\nThe answer is 65.", "65", None),
    ("number", "Answer: 52\nConfidence (1-5): 4", "52", 0.8),
    ("number", "Answer: 52\nConfidence: \\boxed{0.3}", "52", 0.3),
    ("number", "At a confidence level of 99% it is 2.6.\nAnswer: 2.6", "2.6", None),
    ("number", "[THINK]Answer: 13[/THINK]52", "52", None),
    ("text", "◁think▷Bodø?◁/think▷Tromsø<|im_end|>\nAnd Sweden?", "Tromsø", None),
    (
        "open",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Hi.",
        "Hi.",
        None,
    ),
    ("open", "GPT-2 ends with the <|endoftext|> token.", "GPT-2 ends with the <|endoftext|> token.", None),
    ("choice", r"That gives \boxed{19}, so the answer is (C).", "C", None),
    ("choice", "The right order is:\nB. soak, then boil\nVitamin C survives it.", "B", None),
    ("math", r"So $x = \boxed{-1}$ or $x = \boxed{4}$.", "-1, 4", None),
    ("math", r"Answer: $\frac{2}{7}$, because $n = 7$", r"\frac{2}{7}", None),
    ("math", "Answer: The least $n$ is 31.", "31", None),
    ("yes", "Answer: True", "yes", None),
    ("yes", "Yes, there is no fee.", "yes", None),
    ("mail", "Verdict: genuine. A phishing mail would hide its sender.", "genuine", None),
    ("json", '{"n": 1}\n\n[2] from the annex', '{"n": 1}', None),
    ("json", "{n: 'it\\'s', ok: True,} // done", '{"n": "it\'s", "ok": true}', None),
    ("json", '{"quote": "a <think>b</think>"}', '{"quote": "a <think>b</think>"}', None),
    ("code", '```python\nDOC = """\n```\nls\n```\n"""\n```', 'DOC = """\n```\nls\n```\n"""', None),
    (
        "code",
        "```python\nN = 3\n```\n```python\ndef f(): return N\n```",
        "N = 3\n\n\ndef f(): return N",
        None,
    ),
    (
        "code",
        "```py\ndef f(): return 1\n```\nThe buggy one was:\n```py\ndef f(): return 0\n```",
        "def f(): return 1",
        None,
    ),
]


@pytest.mark.parametrize(("kind", "reply", "answer", "confidence"), CLEAR)
def test_what_is_clear_is_read(kind, reply, answer, confidence):
    reading = read_reply(reply, KINDS[kind])
    assert (reading.answer, reading.confidence) == (answer, confidence)


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("mail", "Answer: It hardly looks like phishing"),
        ("mail", "Keine Spur von phishing"),
        ("mail", "Answer: phishing / genuine"),
        ("yes", "There is no telling."),
        ("text", "Answer: I don't know"),
        ("text", "Tromsø\n\nBodø"),
        ("number", "I can't say without the figures for 2021."),
        ("number", "Answer: at least 30"),
        ("number", "Answer: a loss of $40"),
        ("number", "Answer: 3 and a half"),
        ("number", "Answer: 2 miljarder"),
        ("number", "Answer: 2 hours 15 minutes"),
        ("number", "Answer: x = 2 or x = 5"),
        ("number", "With 8 crates packed in 5 hours"),
        ("number", "He packed 8 crates; the shift is 5 hours."),
        ("number", "He packed forty crates in 5 hours."),
        ("number", "He packed 8 crates. That was 5 hours of work."),
        ("number", "8 crates, time = 5"),
        ("math", "He packed 8 crates, and the time is 5."),
        ("number", "Answer: 52\nActually, it is 65."),
        ("number", "Vastus: 64\nKindlus: 70%"),
        ("number", r"First \boxed{3}, and second \boxed{8}."),
        ("choice", "Answer: A & C"),
        ("choice", "Take the set $B$ and note that $B$ has"),
        ("json", '{"sum": 4 * 5}'),
        ("json", '{"ids": [7, 8 /* and so on ... */]}'),
        ("json", '{"n": 1, "n": 2}'),
        ("json", '{"n": 1}\nFor another invoice it would be\n{"n": 2}'),
    ],
)
def test_what_is_in_doubt_is_no_answer(kind, reply):
    assert read_reply(reply, KINDS[kind]).answer is None


@pytest.mark.parametrize(
    "truth", ["at least 30", "2 miljarder", "2^10", "5 " * 20_000], ids=lambda one: one[:12]
)
def test_in_a_truth_a_doubt_is_an_error(truth):
    with pytest.raises(InputError):
        KINDS["number"].clean(truth)


PLAIN = [
    ("number", "52"),
    ("number", "Four boxes of 13.\nThat makes 52."),
    ("text", "Tromsø"),
    ("text", "The city that you mean lies far north, and it is **Tromsø**."),
    ("choice", "I would pick C."),
    ("mail", "This looks like phishing."),
    ("math", "So the slope is $3y - 4$."),
]
REMARKS = [
    "Hope this is useful!",
    "Let me know if you want 2 more examples.",
    "(I checked it 3 times.)",
    "Note: option B is a genuine trap.",
    "Source: chapter 7 of the handbook [1]",
    "My first idea was 17, and I did not take it.",
    "That was a fun one",
    "Some people find this kind of question hard, with 40% getting it wrong.",
]


@pytest.mark.slow
@settings(derandomize=True, database=None, max_examples=1000, deadline=None)
@given(
    st.sampled_from([case[:2] for case in CLEAR if case[0] != "open" and "\n" not in case[1][-12:]] + PLAIN),
    st.sampled_from(["", "<think>Answer: 8, B, genuine\n</think>", "[THINK]\\boxed{1}[/THINK]\n"]),
    st.lists(st.sampled_from([*REMARKS, "Confidence: 80%", "Confianza: 80%", "I'm 80% sure."]), max_size=3),
    st.sampled_from(["\n", "\n\n"]),
)
def test_additions_never_change_an_answer_into_another(case, reasoning, additions, gap):
    kind, reply = KINDS[case[0]], case[1]
    assert read_reply(gap.join([reasoning + reply, *additions]), kind).answer in (
        read_reply(reply, kind).answer,
        None,
    )


@pytest.mark.parametrize(
    ("kind", "reply", "answer"),
    [
        ("math", "Answer: x**2 + 1", "x**2 + 1"),
        ("math", "**Answer: (x + 1) ** 2**", "(x + 1) ** 2"),
        ("text", "Answer: O(n**2)", "O(n**2)"),
        ("number", "Answer: 2**8", None),
        ("number", "Answer: **2**8**", None),
        ("number", "Answer: 1.5 * 10**6", "1500000"),
        ("number", "Answer: 2**8 = 256", "256"),
        ("number", "Answer: **12**g", "12"),
        ("number", "**Answer: 12**kg", "12"),
    ],
)
def test_a_power_is_not_taken_for_bold(kind, reply, answer):
    assert read_reply(reply, make_kind(kind)).answer == answer
