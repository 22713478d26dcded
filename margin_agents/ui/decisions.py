"""The list of decisions, and the reasons for one."""

import json
from dataclasses import replace

from fastapi import Response

from margin_agents.answers.comparison.fields.corrections import Node
from margin_agents.feedback.review_item import ReviewItem
from margin_agents.reporting.activity import periods
from margin_agents.reporting.listing import MOST_READ, NO_ANSWER, PAGE, Filter, page_of, unanswered_ask
from margin_agents.router import store_of
from margin_agents.server.errors import HTTPError
from margin_agents.ui.record_form import RecordForm
from margin_agents.ui.rendering import Visit, page

FILTERS = {
    "": "All",
    "waiting": "Awaiting review",
    "right": "Right",
    "wrong": "Wrong",
    "abstained": "Abstained",
    "uncalled": "Needed no call",
    "failures": "An agent failed",
    NO_ANSWER: "Got no answer",
}


def listed(visit: Visit) -> Response:
    if visit.scope is None:
        return page("empty", visit, screen="decisions")
    store = store_of(visit.router)
    wanted = Filter(*(visit.query.get(name, "") for name in Filter._fields))
    wanted = wanted._replace(find=wanted.find.strip())
    found = page_of(store, visit.scope, wanted, visit.query.get("before", ""))
    winners = [
        agent.agent for agent in periods(store, [visit.scope], None)[visit.scope].now.agents if agent.wins
    ]
    searched = MOST_READ if found.older and len(found.rows) < PAGE else None
    return page(
        "decisions", visit, found=found, wanted=wanted, filters=FILTERS, winners=winners, searched=searched
    )


def unanswered(visit: Visit) -> Response:
    if (ask := unanswered_ask(store_of(visit.router), visit.query.get("id", ""))) is None:
        raise HTTPError(404, "not_found", "The store has no such ask. It keeps only a scope's latest ones.")
    return page("unanswered", replace(visit, scope=ask.scope), ask=ask)


def show(visit: Visit) -> Response:
    item = ReviewItem.of(store_of(visit.router), visit.query.get("id", ""))
    visit = replace(visit, scope=item.decision.scope)
    fields = []
    if item.decision.fields and not item.is_multiple:
        form = RecordForm(item.stored.record, Node.of(json.loads(item.decision.answer)), {})
        fields = [part for part in form.root.shown() if part.text or part.rivals or part.probability]
    return page("decision", visit, item=item, fields=fields)
