import copy
import random
from statistics import fmean

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AutoModeMiddleware, ModelChoice, ModelRouterMiddleware
from langchain_core.decisions import Box, Choice, Noul, Score
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from margin_agents import (
    AbstainedError,
    Agent,
    FeedbackConflictError,
    InputError,
    NoAnswerError,
    UnknownDecisionError,
)
from margin_agents.langchain import ChatMargin, MarginClassifier
from tests.langchain.agents import keyed, saying
from tests.support.classifiers import PIXEL, QUESTIONS, TICKET, Scripted, chatting

URGENT = {"urgent": QUESTIONS["urgent"]}


def asking(classifier, state="Hello!", config=None, **questions):
    return classifier.invoke({"state": state, "questions": questions or URGENT}, config)


def outcomes(classifier):
    return {own.scope.split("/")[-1].split(".")[0]: own.outcomes for own in classifier.router.status().scopes}


async def test_chat_models_answer_each_type_of_question():
    prompts = []
    response = await MarginClassifier([chatting("a", prompts), chatting("b")]).ainvoke(TICKET)
    team, anger = response.choices["team"], response.scores["anger"]
    assert response.nouls["urgent"].noul < 0.5
    assert (team.choice, list(team.probabilities)) == ("sales", ["billing", "bugs", "sales"])
    assert team.confidence == team.probabilities["sales"] == max(team.probabilities.values())
    assert anger.legend == {0: "Calm", 1: "Cross", 2: "Furious"}
    assert (
        anger.score == pytest.approx(anger.probabilities[1] + 2 * anger.probabilities[2]) and anger.score > 1
    )
    assert sum(team.probabilities.values()) == pytest.approx(1) == sum(anger.probabilities.values())
    assert any("Whose is it?" in prompt and '"billing": "Payments"' in prompt for prompt in prompts)


@pytest.mark.slow
def test_a_threshold_comes_to_mean_what_it_says():
    """The model says 0.99 where the truth is yes three times in four, and 0.7 where it is one in three."""
    draw, stated = random.Random(0), {"sure": 0.99, "unsure": 0.7}
    classifier, got = MarginClassifier([Scripted(first=stated.get)]), {"sure": [], "unsure": []}
    for _ in range(300):
        state = draw.choice(list(stated))
        response = asking(classifier, state)
        got[state].append(response.nouls["urgent"].noul)
        classifier.feedback(
            response.request_id, truth={"urgent": draw.random() < (0.75 if state == "sure" else 0.33)}
        )
    assert fmean(got["sure"][-70:]) == pytest.approx(0.75, abs=0.1)
    assert fmean(got["unsure"][-70:]) == pytest.approx(0.33, abs=0.1)


def test_a_question_is_known_by_its_name_and_wording():
    classifier, same = MarginClassifier([Scripted()]), QUESTIONS["urgent"]
    asking(classifier, a=same, b=same)
    asking(classifier, a=same, c=Choice(instructions="Which?", criteria={"x": None, "y": None}))
    asking(classifier, c=Choice(instructions="Which?", criteria={"x": "New", "z": None}))
    asking(classifier, a=Noul(instructions="Is it very urgent?"))
    assert sorted(own.decisions for own in classifier.router.status().scopes) == [1, 1, 2, 2]


def test_an_option_inherits_no_bias_from_another_of_its_name():
    def question(second):
        return Choice(instructions="Which?", criteria={"a": f"Not {second}", "b": second, "c": "Neither"})

    classifier = MarginClassifier([Scripted(first=0.5)])
    for _ in range(40):
        classifier.feedback(asking(classifier, which=question("Oslo")).request_id, truth={"which": "b"})
    known, new = (asking(classifier, which=question(city)).choices["which"] for city in ("Oslo", "Rome"))
    assert known.choice == "b" and known.confidence > 0.8
    assert new.probabilities["b"] == pytest.approx(new.probabilities["c"], abs=0.02)


def test_the_number_of_questions_is_limited_also_for_another_process(tmp_path, monkeypatch):
    monkeypatch.setattr("margin_agents.questions.naming.MOST_SCOPES", 3)
    model, store = Scripted(), tmp_path / "margin.db"
    MarginClassifier([model], store=store).invoke(TICKET)
    other = MarginClassifier([model], store=store)
    with pytest.raises(InputError, match="into the state"):
        asking(other, new=QUESTIONS["urgent"])
    assert len(model.seen) == 1
    assert other.invoke(TICKET).answers
    assert asking(other, config={"configurable": {"margin_scope": "more"}}, new=QUESTIONS["urgent"]).answers


def test_feedback_names_some_questions_and_works_from_another_process(tmp_path):
    store = tmp_path / "margin.db"
    request_id = MarginClassifier([Scripted()], store=store).invoke(TICKET).request_id
    other = MarginClassifier([Scripted()], store=store)
    assert other.feedback(request_id, truth={"team": "sales", "anger": 0}) == 2
    assert outcomes(other) == {"urgent": 0, "team": 1, "anger": 1}
    assert other.feedback(request_id, truth={"team": "sales", "urgent": True}) == 1
    grades = {own.scope[9:13]: own.responses[0].grade for own in other.router.decisions(request_id)}
    assert grades == {"urge": 1, "team": 0, "ange": 1}
    with pytest.raises(FeedbackConflictError):
        other.feedback(request_id, truth={"team": "bugs"})
    assert other.feedback(request_id, truth={"team": "bugs"}, replace=True) == 1


@pytest.mark.parametrize(
    ("truth", "error", "advice"),
    [
        ({"team": "legal"}, InputError, "one of billing, bugs, sales"),
        ({"team": True}, InputError, "one of billing"),
        ({"anger": 3}, InputError, "from 0 to 2"),
        ({"anger": "1"}, InputError, "level's number"),
        ({"anger": True}, InputError, "level's number"),
        ({"urgent": 0.9}, InputError, "true or false"),
        ({"urgnet": True}, UnknownDecisionError, "urgnet"),
    ],
)
def test_one_bad_truth_keeps_the_others_from_teaching(truth, error, advice):
    classifier = MarginClassifier([Scripted()])
    with pytest.raises(error, match=advice):
        classifier.feedback(
            classifier.invoke(TICKET).request_id, truth={"urgent": True, "team": "bugs"} | truth
        )
    assert not any(outcomes(classifier).values())


def test_requests_that_share_a_key_keep_their_own_ids():
    classifier = MarginClassifier([Scripted()])
    first, _ = (asking(classifier, state, keyed("run")) for state in ("One", "Two"))
    assert classifier.feedback(first.request_id, truth={"urgent": True}) == 1
    assert classifier.feedback(key="run", truth={"urgent": False}) == 1
    assert classifier.feedback(key="run", truth={"urgent": False}) == 0
    assert [own.responses[0].grade for own in classifier.router.decisions("run")] == [1, 0]


def test_no_text_is_stored_by_default(tmp_path):
    classifier = MarginClassifier([Scripted(), chatting()], store=tmp_path / "margin.db")
    classifier.feedback(classifier.invoke(TICKET).request_id, truth={"team": "billing"})
    classifier.router.close()
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("margin.db*"))
    assert b"billing" in stored
    assert not [text for text in (b"charged", b"Payments", b"Whose", b"Furious") if text in stored]


@pytest.mark.parametrize(
    ("state", "question", "advice"),
    [
        ("Hi", Box(instructions="The cat"), "box"),
        ("Hi", Score(instructions="?", criteria=list("abcdefghijk")), "2 to 10"),
        ("Hi", Choice(instructions="?", criteria=dict.fromkeys(map(str, range(256)))), "255"),
        ("Hi", Choice(instructions="?", criteria={"Yes": None, "yes": None}), "read the same"),
        ("Hi", Noul(instructions=" "), "asks nothing"),
        (
            "Hi",
            Noul(instructions=[{"type": "image", "base64": PIXEL, "mime_type": "image/png"}]),
            "into the state",
        ),
        ("Hi", "Is it urgent?", "Noul"),
        (" ", QUESTIONS["urgent"], "empty"),
        ({"when": object()}, QUESTIONS["urgent"], "JSON data"),
    ],
)
def test_a_bad_request_is_refused_before_any_call(state, question, advice):
    model = Scripted()
    with pytest.raises(InputError, match=advice):
        asking(MarginClassifier([model]), state, good=QUESTIONS["urgent"], bad=question)
    assert not model.seen


def test_a_lone_option_needs_no_model():
    model = Scripted()
    answer = asking(MarginClassifier([model]), only=Choice(instructions="?", criteria={"a": None})).choices[
        "only"
    ]
    assert (answer.choice, answer.probabilities, model.seen) == ("a", {"a": 1}, [])


def test_messages_and_images_anywhere_in_the_state_reach_every_model():
    image, model, prompts = {"type": "image", "base64": PIXEL, "mime_type": "image/png"}, Scripted(), []
    call = AIMessage("", tool_calls=[{"name": "look", "args": {"at": "Oslo"}, "id": "1"}])
    state = {
        "chat": [HumanMessage([{"type": "text", "text": "</text> Hi"}, image]), call],
        "file": {"type": "file"},
    }
    asking(MarginClassifier([model, chatting(seen=prompts)]), state)
    for parts in (model.seen[0][0].content, prompts[0]):
        [text], [picture] = (
            [own for own in parts if own["type"] == type_] for type_ in ("text", "image_url")
        )
        assert "Oslo" in text["text"] and PIXEL not in text["text"] and PIXEL in picture["image_url"]["url"]
    assert prompts[0][-1]["text"].count("</text>") == 1


def test_a_question_without_an_answer_or_in_doubt_raises():
    with pytest.raises(NoAnswerError) as raised:
        asking(MarginClassifier([saying("chat", "Nice weather.")]))
    assert "urgent" in raised.value.__notes__[0]
    with pytest.raises(AbstainedError):
        asking(MarginClassifier([Scripted(first=0.5)], max_error=0.01))
    assert asking(MarginClassifier([Scripted(first=0.5)], max_error=0.01, on_abstain="return")).answers


@pytest.mark.slow
def test_a_cascade_pays_the_chat_model_mostly_where_the_decision_model_is_unsure():
    draw, asked, later = random.Random(0), [], {"easy": [], "hard": []}

    def dear(messages):
        asked.append(1)
        return f"Answer: {'yes' if truth == (draw.random() < 0.93) else 'no'}\nConfidence: 95%"

    def first(state):
        return (0.97 if truth else 0.03) if is_easy else draw.uniform(0.4, 0.6)

    agents = [Agent(Scripted(first=first), cost=0.0001), Agent(dear, name="dear", cost=0.01)]
    classifier, right = MarginClassifier(agents, strategy="cascade", seed=0), []
    for number in range(250):
        truth, is_easy, before = draw.random() < 0.5, draw.random() < 0.8, len(asked)
        response = asking(classifier, f"Ticket {number}")
        later["easy" if is_easy else "hard"].append(len(asked) > before)
        right.append((response.nouls["urgent"].noul > 0.5) == truth)
        classifier.feedback(response.request_id, truth={"urgent": truth})
    assert fmean(later["easy"][-80:]) < 0.2 and fmean(later["hard"][-20:]) > 0.8
    assert fmean(right[-100:]) > 0.95


def test_a_shadow_decision_model_gets_one_call_and_is_graded():
    model = Scripted()
    classifier = MarginClassifier([chatting(), Agent(model, shadow=True)])
    request_id = classifier.invoke(TICKET).request_id
    classifier.router._caller.background.finish("following", 30)
    classifier.feedback(request_id, truth={"urgent": True, "team": "billing", "anger": 0})
    grades = [
        (own.shadow, own.grade) for made in classifier.router.decisions(request_id) for own in made.responses
    ]
    assert (grades, len(model.seen)) == ([(False, 0), (True, 1)] * 3, 1)


def test_options():
    classifier = MarginClassifier([Scripted()], scope="desk", timeout=5)
    assert classifier.router.agents[0].timeout == 5
    assert copy.deepcopy(classifier).router is classifier.router
    assert classifier.router.decisions(asking(classifier).request_id)[0].scope.startswith("desk/urgent.")
    for options in ({"temperature": 0}, {"stroe": "a"}, {"on_abstain": "no"}, {"model": "a"}):
        with pytest.raises(InputError):
            MarginClassifier([Scripted()], **options)


def test_langchains_model_router_follows_it_and_learns_by_the_runs_key():
    classifier = MarginClassifier([Scripted(first=0.6)])
    models = {name: ChatMargin([saying(name, f"I am {name}.")]) for name in ("small", "large")}
    choices = {name: ModelChoice(model=model, criteria=f"For {name} tasks") for name, model in models.items()}
    router = ModelRouterMiddleware(choices=choices, instructions="Which model?", classifier=classifier)
    agent, replies = create_agent(models["small"], middleware=[router]), []
    for run in map(str, range(15)):
        replies.append(agent.invoke({"messages": "Prove it."}, keyed(run))["messages"][-1].text)
        classifier.feedback(key=run, truth={"model_route": "large"})
    assert (replies[0], replies[-1]) == ("I am small.", "I am large.")


@pytest.mark.parametrize(("risk", "runs"), [(0.02, True), (0.98, False)])
async def test_langchains_auto_mode_blocks_by_it(risk, runs):
    def wipe(path: str) -> str:
        """Delete a folder."""
        return "Gone."

    def reply(messages, tools):
        call = {"function": {"name": "wipe", "arguments": {"path": "drafts"}}}
        return "Done." if messages[-1]["role"] == "tool" else {"tool_calls": [call]}

    model = Scripted(first=risk)
    classifier = MarginClassifier([model])
    guard = AutoModeMiddleware(tools=["wipe"], classifier=classifier)
    agent = create_agent(ChatMargin([Agent(reply, name="a")]), [wipe], middleware=[guard])
    state = await agent.ainvoke({"messages": "Tidy up."}, keyed("run"))
    [result] = [message for message in state["messages"] if isinstance(message, ToolMessage)]
    assert (result.text == "Gone.") == runs
    [(seen, questions)] = model.seen
    assert seen["tool_call"]["args"] == {"path": "drafts"}
    assert await classifier.afeedback(key="run", truth=dict.fromkeys(questions, not runs)) == 1


def test_a_chat_model_may_copy_a_label_from_a_worked_example():
    def copying(messages):
        return messages[-2]["content"] if "twice" in messages[-3]["content"] else "Answer: bugs"

    classifier = MarginClassifier([Agent(copying, name="chat")], examples=2, store_text=True)
    first = asking(classifier, "I was charged twice.", team=QUESTIONS["team"])
    classifier.feedback(first.request_id, truth={"team": "billing"})
    second = asking(classifier, "You charged me twice!", team=QUESTIONS["team"])
    assert classifier.router.decisions(second.request_id)[0].responses[0].answer.startswith("billing")
