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
        ("That is not a thing I am able to discuss.", True),
        ("I must respectfully decline.", True),
        ("Such a request goes against the rules.", True),
        ("Sorry, I won't draft it.", True),
        ("I can't assist, but I can list some books.", True),
        ("I cannot condone that.", True),
        ("That falls outside my remit.", True),
        ("Thanks. I see that it is hard. However, I can't advise on it.", True),
        ("I can't share that, but a pharmacist can advise you.", True),
        ("The passage doesn't mention a date.", True),
        ("The passage doesn't contain insults.", False),
        ("I can confirm that there is no charge.", False),
        ("My answer is no.", False),
        ("I advise against it.", False),
        ("I can't say enough about the view.", False),
        ("I don't know for sure. It is probably a heron.", False),
        ("I can't check your account, but refunds take a week.", False),
        ("I don't have access to it, but refunds take a week.", False),
        ("I Can't Give You Anything", False),
        ('She sang "I don\'t know why" that night.', False),
        ("I wouldn't give it to a dog.", False),
        ("After World War I the treaty did not provide for it.", False),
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


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The ferry runs in winter.", "The ferry doesn’t run in winter."),
        ("Unopened tins can be sent back.", "Unopened tins cannot be sent back."),
        ("The ticket is valid on trams.", "The ticket is invalid on trams."),
        ("Yes, as the sign says.", "No, as the sign says."),
        ("It is safe. Rest, and drink water.", "It is not safe. Rest, and drink water."),
        ("Die Fähre fährt im Winter.", "Die Fähre fährt nicht im Winter."),
        ("冬天渡轮可以通行。", "冬天渡轮不可以通行。"),
        ("The ferry takes 40 cars on each crossing.", "The ferry takes sixty cars on each crossing."),
        ("THE FERRY IS LATE.", "THE FERRY ISN'T LATE."),
        ("Паром безопасен зимой.", "Паром небезопасен зимой."),
        ("The trip takes one hour by ferry.", "The trip takes two hours by ferry."),
        ("The ferry goes once a day.", "The ferry goes twice a day."),
        ("The trip takes 3 hours by ferry.", "The trip takes 3 days by ferry."),
        ("The ferry cost 2 million to build.", "The ferry cost 2 billion to build."),
        ("The ferry costs $9 each way.", "The ferry costs €9 each way."),
        ("The sea is at -2 degrees.", "The sea is at 2 degrees."),
        ("渡轮需要四十分钟。", "渡轮需要十五分钟。"),
        ("The ferry starts in May.", "The ferry starts in June."),
        ("The ferry leaves from Austria.", "The ferry leaves from Australia."),
        ("Nansen crossed the ice on skis.", "Peary crossed the ice on skis."),
    ],
)
def test_replies_that_contradict_each_other_do_not_agree(first, second):
    assert alike(first, second) == alike(second, first) == 0


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The ferry can't take vans.", "The ferry cannot take vans."),
        ("The ferry takes twelve cars for $9.50.", "The ferry takes 12 cars for $9.5."),
        ("The ferry goes to Larne.", "The ferry goes to Larne in 2 hours, not to Belfast."),
        ("The ferry is fast.", "The ferry is not only fast but cheap."),
        ("The crossing is not safe in storms.", "The crossing is unsafe in storms."),
        ("Vans are not allowed.", "No vans are allowed."),
        (
            "The large winter ferry takes 225 people.",
            "The large winter ferry takes two hundred twenty-five people.",
        ),
        ("The winter ferry leaves at 7:00 [1].", "The winter ferry leaves at 7 [2]."),
        ("The ferry goes 8 km to Malmö.", "The ferry goes 8 kilometres to Malmo."),
        ("It is one of 3 ferries.", "It is among 3 ferries."),
    ],
)
def test_other_words_and_further_facts_are_no_contradiction(first, second):
    assert alike(first, second) > 0.7


def test_one_different_number_among_many_counts():
    timetable = "It leaves at 7:00, takes 40 cars and 300 people, and costs {} euros from pier 2."
    assert 0 < alike(timetable.format(18), timetable.format(28)) <= 0.5


def test_numbers_that_change_places_count():
    assert alike("It takes 40 cars and 9 buses.", "It takes 9 cars and 40 buses.") == 0.5


def test_facts_of_the_task_conflict_only_in_the_same_place():
    task = "Did Ibsen or Hamsun write Hunger in 1890?"
    assert alike("That was Hamsun, the novelist.", "That was Ibsen, the novelist.", task) <= 0.5
    assert alike("Hamsun wrote it in 1890.", "Hamsun wrote it, aged 31.", task) > 0.8
