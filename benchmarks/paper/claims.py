"""Each claim of the paper, and the test that it is put to. No verdict is written by hand."""

from itertools import pairwise

from benchmarks.paper import study as experiments
from benchmarks.paper.variants import DEFAULT
from margin_agents.evaluation.report.text import CALIBRATORS


def claims(study):
    """Rows of: section, claim, what we find, whether it holds."""
    for group in (_shift, _selection, _transfer, _pools, _ablations, _lag):
        for section, claim, found, cases in group(study):
            yield section, claim, found, _verdict(cases)


def _verdict(cases):
    if len(cases) == 1:
        return "Holds" if cases[0] else "**Does not hold**"
    if not cases:
        return "Not tested"
    word = "Holds" if all(cases) else "In part" if any(cases) else "**Does not hold**"
    return f"{word} ({sum(cases)} of {len(cases)})"


def _span(values, digits=1, signed=""):
    values = list(values)
    return f"{min(values):{signed}z.{digits}f} to {max(values):{signed}z.{digits}f}" if values else "n/a"


def _shift(study):
    ratios, losses = {}, ""
    for label, result in study.shifts.items():
        static = result.margin_against["static"]
        ratios[label] = result.ece[static.rival] / result.ece["margin"]
        if static.call == "worse":
            losses += f". {CALIBRATORS[static.rival]} wins on {label}"
    yield (
        "6",
        "Under shift, MARGIN's ECE is 3 to 6 times lower than the best static method's",
        f"That method's ECE is {_span(ratios.values())} times MARGIN's{losses}",
        [ratio >= 3 for ratio in ratios.values()],
    )
    rising = [ratios[label] for label in sorted(ratios, key=study.drops.get)]
    yield (
        "6.3",
        "That advantage grows with the severity of the shift",
        f"From the smallest fall in accuracy to the largest: {', '.join(f'{ratio:.1f}' for ratio in rising)}",
        [later > earlier for earlier, later in pairwise(rising)],
    )


def _selection(study):
    shifts, replays = study.shifts.values(), study.replays.values()
    yield (
        "7.1",
        "On hard tasks, stated confidence resolves pairs worse than chance",
        f"{_span((one.pairwise['raw'] for one in shifts), 0)}% in phase 2 of the shifts",
        [one.pairwise["raw"] < 50 for one in shifts],
    )
    yield (
        "7.1",
        "MARGIN raises pairwise resolution to 70 to 89%",
        f"{_span((one.pairwise['margin'] for one in shifts), 0)}% on the same tasks",
        [one.pairwise["margin"] >= max(70, one.pairwise["raw"]) for one in shifts],
    )
    leads = [one.accuracy["margin"] - one.accuracy["best_agent"] for one in replays]
    losses = sum(lead < 0 for lead in leads)
    yield (
        "7",
        "The vote of Eq. 8 beats the best single model on three benchmarks of four",
        f"It loses on {losses} of {len(leads)} traces: {_span(leads, 1, '+')} points",
        [sum(lead > 0 for lead in leads) >= 0.75 * len(leads)],
    )
    early = [
        one.convergence[30]["margin"] - one.convergence[30]["raw"] for one in replays if 30 in one.convergence
    ]
    yield (
        "7.2",
        "That vote passes the vote by stated confidence within 30 tasks",
        f"{_span(early, 1, '+')} points over the first 30",
        [lead > 1e-9 for lead in early],
    )


def _transfer(study):
    errors = study.transfers.values()
    yield (
        "8",
        "Factors frozen on another benchmark always beat stated confidence",
        f"They change ECE by {_span((one['frozen'] - one['raw'] for one in errors), 1, '+')} points",
        [one["frozen"] < one["raw"] for one in errors],
    )
    ratios = [one["frozen"] / one["scratch"] for one in errors]
    yield (
        "8",
        "Learning on the target is 3 to 4 times better than frozen factors",
        f"{_span(ratios)} times",
        [ratio >= 3 for ratio in ratios],
    )


def _pools(study):
    changes = [after - before for before, after in study.dropouts.values()]
    yield (
        "9",
        "ECE is stable when two agents leave (here: within a point)",
        f"{_span(changes, 1, '+')} points",
        [change < 1 for change in changes],
    )
    cuts = [100 * (1 - one[50]["ece"][0] / one[50]["ece"][1]) for one in study.cold_starts.values()]
    yield (
        "9",
        "The blend toward the pool cuts a newcomer's ECE by 41 to 44%",
        f"It changes ECE by {_span((-cut for cut in cuts), 0, '+')}% over the first 50 tasks",
        [cut >= 41 for cut in cuts],
    )
    spreads = [max(errors[1:]) - min(errors[1:]) for errors in study.rollings.values()]
    yield (
        "9",
        "ECE is stable under rolling replacement (here: within a point)",
        f"It moves by {_span(spreads)} points",
        [spread < 1 for spread in spreads],
    )


def _ablations(study):
    def best(varied):
        return [min(one[varied], key=one[varied].get) for one in study.ablations.values()]

    regrets = [one["alpha"][DEFAULT.alpha] - min(one["alpha"].values()) for one in study.ablations.values()]
    yield (
        "10.1",
        "A learning rate of 0.04 is the best balance (here: within a point of the best)",
        f"The best rate is {_span(best('alpha'), 3)}, and 0.04 is {_span(regrets)} points behind it",
        [regret < 1 for regret in regrets],
    )
    yield (
        "10.2",
        "One to three bands are best",
        f"The best counts are {', '.join(map(str, best('bands')))}",
        [count <= 3 for count in best("bands")],
    )
    costs = [
        min(error for (up, down), error in one["rates"].items() if up != down) - one["rates"][0.04, 0.04]
        for one in study.ablations.values()
    ]
    yield (
        "10.3",
        "Symmetric rates beat all asymmetric ones",
        f"The best asymmetric pair changes ECE by {_span(costs, 1, '+')} points",
        [cost > 0 for cost in costs],
    )
    cuts = [100 * (1 - one["shrinkage"][100] / one["shrinkage"][0]) for one in study.ablations.values()]
    yield (
        "10.4",
        "Shrinkage helps under shift, by up to 40%",
        f"It changes ECE by {_span((-cut for cut in cuts), 0, '+')}%",
        [cut > 0 for cut in cuts],
    )


def _lag(study):
    alpha, drift, found = DEFAULT.alpha, 100 * experiments.DRIFT, experiments.lag()
    yield (
        "4",
        "Under a drift of δ per outcome, the average lags by δ/2α (Proposition 4)",
        f"At δ = {drift:g} points it lags by {found:.1f}, not {drift / 2 / alpha:.1f}. "
        f"The true lag is δ(1 - α)/α = {drift * (1 - alpha) / alpha:.1f}",
        [found < 1.1 * drift / 2 / alpha],
    )
