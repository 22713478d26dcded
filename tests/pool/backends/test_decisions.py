import asyncio
import json

import pytest
from click.testing import CliRunner

from margin_agents import Agent, BudgetError, InputError, NoAnswerError, Router, default_models
from margin_agents.cli import main
from margin_agents.langchain import MarginClassifier
from tests.support.classifiers import PIXEL, QUESTIONS, TICKET, Scripted, chatting
from tests.support.loopback import KEY, Reply

JEV, LABELS = "typesafe/jev-latest", ["spam", "ham", "eggs"]
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}


@pytest.fixture(autouse=True)
def providers(server, monkeypatch):
    for name, value in server.environment().items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=["typesafe", "ollama", "openai"])
def agent(request, server):
    """LiteLLM lists the first as a decision model, and Ollama the second. The third chats too."""
    server.install("jev-latest", capabilities=["decision", "vision"])
    if request.param == "openai":
        return Agent("openai/jev-latest", confidence="distribution", name="jev")
    return Agent(f"{request.param}/jev-latest", name="jev", confidence="consistency")


def test_a_decision_model_votes_with_its_distribution(server, agent):
    server.script("jev-latest", Reply(answers={"answer": [0.33, 0.66, 0]}))
    task = [{"role": "system", "content": "Sort my mail."}, {"role": "user", "content": "Hello!"}]
    decision = Router([agent]).ask(task, choices={"spam": "Offers", "ham": "", "eggs": ""})
    [response], [seen] = decision.responses, server.requests
    assert (decision.answer, response.source, response.input_tokens) == ("ham", "distribution", 10)
    assert response.confidence == pytest.approx(2 / 3)
    assert response.probabilities == pytest.approx({"spam": 1 / 3, "ham": 2 / 3, "eggs": 0})
    assert all(text in json.dumps(seen.body) for text in ("Sort my mail.", "Hello!", "Offers"))


def test_a_rating_is_asked_as_a_score(server):
    server.script("jev-latest", Reply(answers={"answer": [0.1, 0.2, 0.7]}))
    decision = Router([JEV]).ask("Lovely!", choices=[1, 2, 3], ordered=True)
    assert decision.answer == "3"
    assert server.requests[0].body["questions"]["answer"]["criteria"] == ["1", "2", "3"]


@pytest.mark.parametrize(("kind", "answer"), [("number", 4), ("choice", "B")])
def test_other_work_skips_it_and_says_why(server, agent, kind, answer):
    decision = Router([agent, Agent(lambda _: f"Answer: {answer}", name="chat")]).ask("2 + 2?", kind=kind)
    [failure] = decision.failures
    assert (decision.agent, failure.cause, server.requests) == ("chat", "rejected", [])
    assert "choices=" in failure.error


def choice(**fields):
    return {"type": "choice", "choice": "billing", "confidence": 1, "probabilities": {"billing": 1}} | fields


@pytest.mark.parametrize("provider", ["typesafe", "ollama"])
@pytest.mark.parametrize(
    ("name", "answer", "cause"),
    [
        ("urgent", None, "refused"),
        ("urgent", [1.4], "unreadable"),
        ("urgent", [-0.1], "unreadable"),
        ("team", [0, 0, 0], "unreadable"),
        ("team", [0.9, 0.9, 0], "unreadable"),
        ("team", [0.2, 0.1, 0], "unreadable"),
        ("team", choice(choice="stranger"), "unreadable"),
        ("team", choice(probabilities={"billing": 0.5, "stranger": 0.5}), "unreadable"),
        ("anger", [0, 0, 0], "unreadable"),
    ],
)
def test_a_bad_answer_fails_for_its_question_alone(server, provider, name, answer, cause):
    server.install("jev-latest", capabilities=["decision"])
    server.script("jev-latest", Reply(answers={name: answer}))
    classifier = MarginClassifier([f"{provider}/jev-latest", chatting()])
    decisions = classifier.router.decisions(classifier.invoke(TICKET).request_id)
    failed = {
        own.scope.split("/")[1].split(".")[0]: own.failures[0].cause for own in decisions if own.failures
    }
    assert (failed, len(decisions), len(server.requests)) == ({name: cause}, 3, 1)


@pytest.mark.parametrize("answer", [{"type": "refusal"}, choice(confidence=None)])
def test_a_reply_that_litellm_refuses_whole_is_paid_for_once(server, answer):
    server.script("jev-latest", Reply(answers={"answer": answer}))
    with pytest.raises(NoAnswerError) as raised:
        Router([Agent(JEV, cost=0.5)]).ask("Hello!", choices=["billing", "bugs"])
    [failure] = raised.value.failures
    assert (failure.cause, failure.cost, len(server.requests)) == ("unreadable", 0.5, 1)


def test_ollamas_reply_needs_no_confidence_and_no_usage(server):
    server.install("jev", capabilities=["decision"])
    bare = {"type": "choice", "choice": "ham", "probabilities": {"spam": 0.5, "ham": 0.5}}
    server.script("jev", Reply(answers={"answer": bare}, usage=None))
    decision = Router(["ollama/jev"]).ask("Hello!", choices=LABELS)
    assert (decision.winner.answer, decision.input_tokens, decision.cost) == ("ham", None, 0)


def test_all_questions_go_in_one_call_whose_cost_is_counted_once(server, agent):
    server.script("jev-latest", Reply(usage=(1001, 0), delay=0.05))
    questions = {f"{name}{number}": own for name, own in QUESTIONS.items() for number in range(3)}
    classifier = MarginClassifier(
        [agent.model_copy(update={"cost": 0.9, "samples": 1})], concurrency=1, budget="1/day"
    )
    response = classifier.invoke({"state": "Hello!", "questions": questions})
    assert (len(server.requests), len(response.answers), response.usage["input_tokens"]) == (1, 9, 1001)
    assert sum(own.cost for own in classifier.router.decisions(response.request_id)) == pytest.approx(0.9)
    with pytest.raises(BudgetError):
        classifier.invoke(TICKET)
    assert len(server.requests) == 1


def test_the_cost_is_litellms(server):
    server.script("jev-latest", Reply(usage=(1_000_000, 0)))
    router = Router([JEV], budget="1/day")
    assert 0.001 < router.ask("Hello!", choices=LABELS).cost < 1


def test_a_passing_error_is_retried(server, agent):
    server.script("jev-latest", Reply(status=429, headers={"retry-after-ms": "1"}), Reply())
    assert len(MarginClassifier([agent]).invoke(TICKET).answers) == 3
    assert len(server.requests) == 2


def test_a_failed_call_is_one_outage_however_many_questions_it_had(server):
    server.script("jev-latest", Reply(status=503))
    classifier, causes = MarginClassifier([Agent(JEV, retries=0), chatting()]), []
    for _ in range(4):
        decisions = classifier.router.decisions(classifier.invoke(TICKET).request_id)
        causes.append({own.failures[0].cause for own in decisions})
    assert (causes[:2], causes[3]) == ([{"unavailable"}] * 2, {"left_out"})


async def test_cancelling_the_request_ends_the_call(server):
    server.script("jev-latest", Reply(delay=60))
    asking = asyncio.ensure_future(MarginClassifier([JEV]).ainvoke(TICKET))
    async with asyncio.timeout(60):
        while not server.requests:
            await asyncio.sleep(0.01)
        asking.cancel()
        while not server.requests[0].hung_up:
            await asyncio.sleep(0.01)


def test_a_key_from_the_environment_goes_to_no_other_address(server, monkeypatch):
    monkeypatch.delenv("TYPESAFE_API_BASE")
    Router([Agent(JEV, api_base=server.url)]).ask("Hello!", choices=LABELS)
    assert KEY not in str(server.requests[0].headers)


def test_a_missing_key_is_named(monkeypatch):
    monkeypatch.delenv("TYPESAFE_API_KEY")
    with pytest.raises(NoAnswerError, match="Set TYPESAFE_API_KEY"):
        Router([JEV]).ask("Hello!", choices=LABELS)


def test_an_image_reaches_the_model_or_it_has_no_vote(server, agent):
    task = [{"role": "user", "content": [{"type": "text", "text": "What is it?"}, IMAGE]}]
    if agent.model == JEV:
        with pytest.raises(NoAnswerError, match="images"):
            Router([agent]).ask(task, choices=LABELS)
        assert not server.requests
    else:
        Router([agent]).ask(task, choices=LABELS)
        assert PIXEL in json.dumps(server.requests[0].body)


def test_the_default_pool_and_the_doctor_know_decision_models(server):
    server.install("jev", capabilities=["decision"], size=1)
    server.install("both", capabilities=["completion", "decision"])
    assert default_models() == ["ollama_chat/both", "ollama_chat/jev"]
    for named, expected in [([], ["ollama_chat/jev"]), (["-m", JEV, "-m", "ollama/both"], [JEV])]:
        result = CliRunner().invoke(main, ["doctor", "--json", *named], catch_exceptions=False)
        findings = json.loads(result.stdout)
        assert [own["check"] for own in findings if "a decision model" in own["detail"]] == expected
        assert result.exit_code == 0
    server.script("jev-latest", Reply(answers={"answer": [0, 0]}))
    assert CliRunner().invoke(main, ["doctor", "-m", JEV]).exit_code == 1


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: model.with_retry()])
def test_a_langchain_decision_model_is_an_agent(wrap):
    model = Scripted()
    decision = Router([Agent(wrap(model), name="own")]).ask("Hello!", choices=LABELS)
    assert decision.winner.probabilities == pytest.approx({"spam": 0.8, "ham": 0.1, "eggs": 0.1})
    assert model.seen[0][0] == "Hello!"


def test_a_function_is_no_decision_model():
    with pytest.raises(InputError, match="BaseDecisionModel"):
        Agent(lambda messages: "yes", name="own", confidence="distribution")
