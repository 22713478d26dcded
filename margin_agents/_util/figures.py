"""Figures, as people read them. An unknown one is never shown as zero."""

from collections.abc import Callable, Iterable


def dollars(cost: float | None) -> str:
    """Give cents from a dollar up, and below that up to three digits."""
    return even_dollars([cost], digits=3)(cost) if cost != 0 else "$0"


def even_dollars(costs: Iterable[float | None], digits: int = 2) -> Callable[[float | None], str]:
    """Make a format for a column or an axis, in which every amount has the same number of decimals."""
    small = (f"{float(f'{cost:.{digits}g}'):.9f}".rstrip("0") for cost in costs if cost and cost < 1)
    places = max([2, *(len(text.partition(".")[2]) for text in small)])
    return lambda cost: "?" if cost is None else f"${cost:,.{places}f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def seconds(time: float | None) -> str:
    return "-" if time is None else f"{time:.1f} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
