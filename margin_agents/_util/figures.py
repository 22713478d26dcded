"""Figures, as people read them. An unknown one is never shown as zero."""


def dollars(cost: float | None) -> str:
    """Cents from a dollar up, and below that three digits."""
    if cost is None:
        return "?"
    return f"${cost:,.2f}" if cost >= 1 else f"${float(f'{cost:.3g}'):.9f}".rstrip("0").rstrip(".")


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def seconds(time: float | None) -> str:
    return "-" if time is None else f"{time:.1f} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
