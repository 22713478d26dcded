"""`margin-agents review`"""

import sys
from collections.abc import Callable
from functools import partial
from textwrap import indent

import click

from margin_agents._util.text import one_line
from margin_agents.cli import output
from margin_agents.cli.decision import quoted_task
from margin_agents.cli.options import Setup, json_option, store_options
from margin_agents.errors import FeedbackConflictError, InputError
from margin_agents.feedback.grading import Feedback
from margin_agents.feedback.review_item import ReviewItem, grade, undo
from margin_agents.records import Decision
from margin_agents.router import Router, store_of

_LONGEST_TURN = 400
"""Of the other messages of a conversation, so many characters are shown."""
_DIGITS = "123456789"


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
    versions: list[int | None] = []  # to which each undo goes back; `None` for a skip
    try:
        while _turn(router, decisions, versions):
            pass
    finally:
        graded = sum(version is not None for version in versions)
        again = " If these came from `run --out`, repeat it to vote anew, with no calls." * bool(graded)
        output.say(f"\nGraded: {graded}.{again}")


def _turn(router: Router, decisions: list[Decision], versions: list[int | None]) -> bool:
    """Show the next decision, and carry out one key. Return whether to go on."""
    if len(versions) == len(decisions):
        output.say("\nThat was the last. u undo, any other key ends")
        return _key() == "u" and _undo(router, decisions, versions)
    item = ReviewItem.of(store_of(router), decisions[len(versions)].id)
    _show(item, f"{len(versions) + 1}/{len(decisions)}")
    grades: dict[str, Callable[[], Feedback | None]] = {
        **{digit: partial(item.picked, option) for digit, option in zip(_DIGITS, item.options, strict=False)},
        "y": partial(item.picked, item.options[0]),
        "n": lambda: Feedback(correct=False),
    }
    if item.form != "reply":
        grades["t"] = partial(_typed, item)
    last, typing = min(len(item.options), len(_DIGITS)), "   t type it" * ("t" in grades)
    picking = f"1-{last} pick the right one   n answer 1 is wrong" if last > 1 else "y right   n wrong"
    output.say(keys := f"\n{picking}{typing}   s skip   u undo   q quit")
    while (key := _key()) not in ("s", "u", "q"):
        try:
            if key in grades and (feedback := grades[key]()):
                versions.append(grade(store_of(router), item.decision.id, feedback))
                return True
        except (InputError, FeedbackConflictError) as error:
            output.say(str(error))
        if key in grades:
            output.say(keys)
    if key == "s":
        versions.append(None)
    return _undo(router, decisions, versions) if key == "u" else key == "s"


def _typed(item: ReviewItem) -> Feedback | None:
    """Ask again after a slip, since the letters of a second try would otherwise be taken for keys."""
    while truth := click.prompt("The right answer, or Enter to go back", default="", show_default=False):
        try:
            item.grades_by(feedback := Feedback(truth=truth))
        except InputError as error:
            output.say(str(error))
        else:
            return feedback
    return None


def _undo(router: Router, decisions: list[Decision], versions: list[int | None]) -> bool:
    if versions and (version := versions.pop()) is not None:
        try:
            undo(store_of(router), decisions[len(versions)].id, version)
            output.say("Taken back.")
        except FeedbackConflictError as error:
            output.say(str(error))
    return True


def _show(item: ReviewItem, place: str) -> None:
    decision = item.decision
    output.say(f"\n[{place}] {item.key}")
    conversation = item.stored.record.conversation
    for message in conversation.messages if conversation and conversation.messages[1:] else ():
        if message["content"] and message["content"] != decision.task:
            output.say(f"{message['role']}: {one_line(message['content'], _LONGEST_TURN)}")
    output.say(quoted_task(decision) + "\n")
    for digit, (answer, agents) in zip(_DIGITS, item.options, strict=False):
        sure = f", probability {decision.probability:.0%}" * (digit == "1")
        support = f"   ({len(agents)} of {item.agents} agents{sure})" * bool(agents or sure)
        output.say(f"{digit}  {indent(answer or '(not stored)', '   ').lstrip()}{support}")


def _key() -> str:
    """The end of the input quits."""
    try:
        return (click.getchar() if sys.stdin.isatty() else sys.stdin.read(1)).lower() or "q"
    except EOFError:
        return "q"
