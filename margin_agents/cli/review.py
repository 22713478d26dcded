"""`margin-agents review`"""

import sys
from collections.abc import Callable
from functools import partial
from textwrap import indent
from typing import Any

import click

from margin_agents.cli import output
from margin_agents.cli.options import Setup, json_option, store_options
from margin_agents.errors import FeedbackConflictError, InputError
from margin_agents.records import Decision
from margin_agents.router import Router
from margin_agents.router.feedback import withdraw

_DIGITS = "123456789"
_LONGEST_TASK = 3000


@click.command("review")
@click.option(
    "-n", "--count", type=click.IntRange(1), default=10, show_default=True, help="How many to pick."
)
@store_options
@json_option
def command(setup: Setup, count: int, as_json: bool) -> None:
    """Grade the decisions that would teach most, with one key each. --json only lists them."""
    router = setup.store_router()
    decisions = router.review(count, setup.router_options.get("scope"))
    if as_json:
        output.say_json([decision.model_dump(mode="json") for decision in decisions])
        return
    if not decisions:
        output.say("Nothing awaits review. `margin-agents run FILE --out FILE` or `ask` makes decisions.")
        return
    graded: list[bool] = []
    try:
        while (key := _turn(router, decisions, graded)) != "q":
            if key != "u":
                graded.append(key != "s")
            elif graded and graded.pop():
                withdraw(router.store, decisions[len(graded)].id)
                output.say("Taken back.")
    finally:
        output.say(f"\nGraded: {sum(graded)}. `run --out` now votes anew, with no calls.")


def _turn(router: Router, decisions: list[Decision], graded: list[bool]) -> str:
    """Show the next decision, and carry out any grade. Returns the key."""
    if len(graded) == len(decisions):
        output.say("\nThat was the last. u undo, any other key ends")
        return "u" if _key() == "u" else "q"
    decision = decisions[len(graded)]
    [stored] = router.store.find("id", decision.id)
    options = stored.record.kind_options
    takes_truth = options is not None and decision.kind not in ("open", "code")
    answers = _answers(decision, list((options or {}).get("choices", ())))
    _show(decision, answers, f"{len(graded) + 1}/{len(decisions)}")
    typing = "   t type it" * takes_truth
    output.say(f"\n1-{len(answers)} that is right   n the first is wrong{typing}   s skip   u undo   q quit")

    def pick(answer: str) -> dict[str, Any]:
        if (decision.fields or not answer) and answer == decision.answer:
            return {"correct": True}
        agents = [one.agent for one in decision.responses if one.answer == answer]
        return {"truth": answer} if takes_truth else {"outcomes": dict.fromkeys(agents, True)}

    grades: dict[str, Callable[[], dict[str, Any]]] = {
        **{digit: partial(pick, answer) for digit, answer in zip(_DIGITS, answers, strict=False)},
        "y": partial(pick, decision.answer),
        "n": lambda: {"correct": False},
        **({"t": lambda: {"truth": click.prompt("The right answer")}} if takes_truth else {}),
    }
    while (key := _key()) not in ("s", "u", "q"):
        try:
            if key in grades:
                router.feedback(decision.id, **grades[key]())
                break
        except (InputError, FeedbackConflictError) as error:
            output.say(str(error))
    return key


def _answers(decision: Decision, labels: list[str]) -> list[str]:
    """The pool's answer first."""
    given = [decision.answer, *(one.answer for one in decision.responses), *labels]
    return list(dict.fromkeys(given))[: len(_DIGITS)]


def _show(decision: Decision, answers: list[str], place: str) -> None:
    output.say(f"\n[{place}] {decision.key if decision.key and not decision.key.startswith('run/') else ''}")
    task = (
        decision.task or "The task was not stored. To see it here, ask with store_text=True or --store-text."
    )
    more = f"\n… and {len(task) - _LONGEST_TASK:,} more characters" * (len(task) > _LONGEST_TASK)
    output.say(indent(task[:_LONGEST_TASK] + more, "| ", lambda _: True) + "\n")
    for digit, answer in zip(_DIGITS, answers, strict=False):
        votes = sum(one.answer == answer for one in decision.responses)
        sure = f", probability {decision.probability:.0%}" * (digit == "1")
        support = f"   ({votes} of {len(decision.responses)} agents{sure})" * bool(votes or sure)
        output.say(f"{digit}  {indent(answer or '(not stored)', '   ').lstrip()}{support}")


def _key() -> str:
    """The end of the input quits."""
    try:
        return (click.getchar() if sys.stdin.isatty() else sys.stdin.read(1)).lower() or "q"
    except EOFError:
        return "q"
