"""A cost, as people read it."""


def dollars(cost: float | None) -> str:
    """Cents from a dollar up, and below that three digits. An unknown cost is not shown as zero."""
    if cost is None:
        return "?"
    return f"${cost:,.2f}" if cost >= 1 else f"${float(f'{cost:.3g}'):.9f}".rstrip("0").rstrip(".")
