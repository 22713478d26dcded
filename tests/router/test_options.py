"""An option is declared once, and so is offered everywhere."""

import inspect
import math
import traceback

import pytest

from margin_agents import InputError, Router, evaluation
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
    flags = {name for name, option in declared(RouterOptions).items() if option.description}
    if command is replay.command:  # it makes no calls, and a trace can't say what else was shown
        flags -= {"explore", "concurrency", "store_text", "deadline", "budget", "examples"}
    assert {"vote", "seed"} <= flags <= {parameter.name for parameter in command.params}


def test_a_routers_options_cannot_be_changed_from_outside():
    router = Router(scope="kept")
    router.options["scope"] = "changed"
    assert router.options["scope"] == "kept"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explore": "false"}, "explore must be a boolean."),
        ({"seed": True}, "seed must be a whole number."),
        ({"concurrency": 0}, "concurrency must be greater than 0."),
        ({"deadline": math.inf}, "deadline must be a finite number, such as 2.0 seconds."),
        ({"cost_target": "1"}, "cost_target must be a number, such as 0.008 dollars."),
        ({"budget": 20}, "budget must be a string, such as '20/month'."),
    ],
)
def test_a_bad_value_is_named_with_what_it_must_be(options, message):
    with pytest.raises(InputError) as caught:
        Router(**options)
    assert str(caught.value) == message


def test_a_bad_value_is_not_echoed():
    address = b"postgresql://ann:hunter2@db/margin"
    with pytest.raises(InputError, match="store must be") as caught:
        Router(store=address)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None
