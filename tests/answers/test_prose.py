import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margin_agents import Response
from margin_agents.answers import make_kind
from margin_agents.answers.comparison.likeness import agreement
from margin_agents.answers.kinds.base import grouped
from margin_agents.answers.parsing.refusals import refuses


def compared(*replies, task="", kind="open"):
    kind = make_kind(kind)
    responses = [Response(agent=str(number), answer=reply) for number, reply in enumerate(replies)]
    return kind.comparison(task).likenesses(responses, grouped(kind.same, responses))


def alike(first, second, task=""):
    return agreement(compared(first, second, task=task), "0", "1")


# A question, two wordings of one answer, and another answer in the first wording.
LANGUAGES = {
    "English": (
        "Which city is the capital of Australia?",
        "The capital of Australia is Canberra.",
        "Canberra, inland.",
        "The capital of Australia is Sydney.",
    ),
    "German": (
        "Wer schrieb den Zauberberg?",
        "Den Zauberberg schrieb Thomas Mann.",
        "Das ist Thomas Manns Roman.",
        "Den Zauberberg schrieb Hermann Hesse.",
    ),
    "Russian": (
        "Кто написал Ревизора?",
        "Ревизора написал Гоголь.",
        "Пьеса написана Гоголем.",
        "Ревизора написал Чехов.",
    ),
    "Chinese": (
        "澳大利亚的首都是哪里？",
        "澳大利亚的首都是堪培拉。",
        "答案为堪培拉",
        "澳大利亚的首都是悉尼。",
    ),
    "Japanese": (
        "カナダの首都はどこですか",
        "カナダの首都はオタワです。",
        "オタワ市",
        "カナダの首都はトロントです。",
    ),
    "Korean": (
        "호주의 수도는 어디입니까?",
        "호주의 수도는 캔버라입니다.",
        "캔버라예요",
        "호주의 수도는 시드니입니다.",
    ),
    "Thai": ("เมืองหลวงของลาวคืออะไร", "เมืองหลวงของลาวคือเวียงจันทน์", "เวียงจันทน์ครับ", "เมืองหลวงของลาวคือปากเซ"),
    "Hindi": ("भारत की राजधानी क्या है?", "भारत की राजधानी दिल्ली है।", "नई दिल्ली", "भारत की राजधानी मुंबई है।"),
    "Arabic": ("ما عاصمة المغرب؟", "عاصمة المغرب الرباط.", "إنها الرِّبَاط", "عاصمة المغرب مراكش."),
}


@pytest.mark.parametrize(("task", "answer", "reworded", "other"), LANGUAGES.values(), ids=LANGUAGES)
def test_the_same_answer_in_other_words_agrees_more_than_another_in_the_same(task, answer, reworded, other):
    assert alike(answer, reworded, task) > alike(answer, other, task) + 0.25


@pytest.mark.parametrize("written", ["1,200", "1.200", "1200", "١٢٠٠", "１２００"])
def test_numbers_agree_however_they_are_written(written):
    assert alike("1200", f"Some {written} of them") == 1
    assert alike("1201", f"Some {written} of them") == 0


def test_signs_tell_terms_apart():
    assert alike("-40", "40") == alike("C#", "C++") == 0
    assert alike("\u221240", "It is -40") == alike("1945", "1939-1945") == 1


def test_a_word_agrees_with_a_page_that_has_it_but_covers_little_of_it():
    page = "Canberra was planned after federation, as a compromise between two rival cities. " * 30
    likenesses = compared("Canberra", page, "Sydney")
    assert (agreement(likenesses, "0", "1"), agreement(likenesses, "2", "1")) == (1, 0)
    assert likenesses["0"].shares["1"] < 0.2


def test_an_answer_that_is_all_in_the_question_still_counts():
    task = "Is Oslo or Bergen larger?"
    assert (alike("Oslo", "oslo.", task), alike("Oslo", "Bergen", task)) == (1, 0)


def test_quoting_a_long_passage_is_no_echo():
    task = "Returns are free within thirty days. Repairs need a receipt. " * 40 + "What are my options?"
    replies = "Sure: returns are free within thirty days.", "Returns: free within thirty days!"
    assert alike(*replies, task) > 0.9
    assert alike(replies[0], "Sure: repairs need a receipt.", task) < 0.3


def test_answers_of_which_only_one_can_be_right_have_no_likeness():
    assert compared("New York", "York", kind="text") == {}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("I’m sorry, but I can’t help with that.", True),
        ("I don't have enough information to say.", True),
        ("Das weiß ich leider nicht.", True),
        ("抱歉，我无法回答这个问题。", True),
        ("Lo siento, no puedo ayudar con eso.", True),
        ("I'm sorry about your parcel. It will come on Monday.", False),
        ("I can't help but admire it.", False),
        ("Herons wade. " * 20 + "I don't know whether they swim.", False),
    ],
)
def test_refusals(reply, expected):
    assert refuses(reply) is expected


@pytest.mark.slow
@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text(min_size=1), min_size=2, max_size=4), st.text())
def test_any_text_has_shares_from_0_to_1_whatever_the_order(replies, task):
    forward, backward = compared(*replies, task=task), compared(*reversed(replies), task=task)
    assert all(0 <= share <= 1 for one in forward.values() for share in one.shares.values())
    last = len(replies) - 1
    assert agreement(forward, "0", "1") == agreement(backward, str(last), str(last - 1))
