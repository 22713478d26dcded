"""An option is declared once, and so is offered everywhere."""

import inspect

import pytest

from margin_agents import Router, evaluation
from margin_agents._util.options import declared
from margin_agents.cli import ask, replay
from margin_agents.cli.config import read_config
from margin_agents.langchain import ChatMargin
from margin_agents.learning.policy import Policy
from margin_agents.router.options import RouterOptions

EXAMPLES = {
    "vote": "margin",
    "strategy": "cascade",
    "max_error": 0.1,
    "audit": 0.5,
    "cost_target": 0.01,
    "deadline": 2.5,
    "budget": "20/month",
    "store": ":memory:",
    "seed": 1,
    "explore": False,
    "concurrency": 2,
    "store_text": True,
    "alpha": 0.5,
    "bands": 2,
    "shrinkage": 5,
}


def test_the_signature_lists_the_options_with_their_defaults():
    _, *listed = inspect.signature(Router).parameters.values()
    assert {one.name: one.default for one in listed} == Router().options
    assert declared(Policy).keys() <= inspect.signature(evaluation.replay).parameters.keys()


def test_the_config_and_the_chat_model_take_them(tmp_path):
    path = tmp_path / "margin.toml"
    path.write_text("\n".join(f"{name} = {value!r}".lower() for name, value in EXAMPLES.items()))
    assert read_config(path).router == EXAMPLES
    assert ChatMargin(["openai/a"], **EXAMPLES).router.options.items() >= EXAMPLES.items()


@pytest.mark.parametrize("command", [ask.command, replay.command])
def test_those_with_a_help_text_are_flags(command):
    flags = {name for name, option in declared(RouterOptions).items() if option.help}
    if command is replay.command:  # it makes no calls, and a trace can't say what else was shown
        flags -= {"explore", "concurrency", "store_text", "deadline", "budget"}
    assert {"vote", "seed"} <= flags <= {parameter.name for parameter in command.params}


def test_a_routers_options_cannot_be_changed_from_outside():
    router = Router(scope="kept")
    router.options["scope"] = "changed"
    assert router.options["scope"] == "kept"
