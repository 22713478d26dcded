"""The sums behind `status`, as JSON."""

from collections.abc import Mapping

from margin_agents.store.codec.plain import dumps, loaded


def tally_text(tally: Mapping[tuple[str, str], int]) -> str:
    by_agent: dict[str, dict[str, int]] = {}
    for (agent, name), amount in tally.items():
        if amount:
            by_agent.setdefault(agent, {})[name] = amount
    return dumps(by_agent)


def read_tally(text: str) -> dict[tuple[str, str], int]:
    with loaded(text, "a tally") as data:
        return {(agent, name): int(amount) for agent, own in data.items() for name, amount in own.items()}
