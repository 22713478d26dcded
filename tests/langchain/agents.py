"""Functions that stand in for models."""

from margin_agents import Agent


def saying(name, reply, **options):
    return Agent(lambda messages, **params: reply, name=name, **options)


def decision_in(message):
    return message.response_metadata["margin"]


def keyed(key, /, **entries):
    return {"configurable": {"margin_key": key, **entries}}
