"""`margin-agents show`"""

import click

from margin_agents._util.figures import dollars, seconds
from margin_agents._util.text import one_line
from margin_agents._util.times import minute
from margin_agents.cli import output
from margin_agents.cli.decision import how_sure, quoted_task, show_fields
from margin_agents.cli.options import Setup, json_option, store_options
from margin_agents.feedback.review_item import ReviewItem
from margin_agents.reporting.summary import votes_table
from margin_agents.router import store_of


@click.command("show")
@click.argument("decision_id", metavar="ID")
@store_options
@json_option
def command(setup: Setup, decision_id: str, as_json: bool) -> None:
    """Show the decision ID, and why it went as it did. Needs no model and no key."""
    item = ReviewItem.of(store_of(setup.existing_router()), decision_id)
    decision = item.decision
    if as_json:
        output.say_json(decision.model_dump(mode="json"))
        return
    key = f", key {decision.key}" * bool(decision.key)
    output.say(f"Decision {decision.id}, {minute(decision.time or '')} UTC, scope {decision.scope}{key}")
    output.say(f"\n{quoted_task(decision)}\n")
    output.say(f"Answer: {one_line(decision.answer, 300) or '(not stored)'}")
    output.say(f"The pool took it to be {how_sure(decision)}.")
    if item.on_record:
        output.say(f"Feedback: {one_line(item.on_record, 400)}.")
    output.say(f"Time: {seconds(decision.seconds)}. Cost: {dollars(decision.cost)}.")
    output.say(f"Why: {decision.reason}\n")
    headers, rows = votes_table(decision)
    answers = [one_line(response.answer, 40) for response in decision.responses]
    output.table([*headers, "answer"], [[*row, answer] for row, answer in zip(rows, answers, strict=True)])
    for failure in decision.failures:
        if failure.agent not in decision.not_asked:
            output.say(f"{failure.agent} had no vote ({failure.cause}). {failure.error}".strip())
    for agent, why in decision.not_asked.items():
        output.say(f"{agent} was not asked. {why}")
    if decision.fields:
        show_fields(decision.fields, stderr=False)
