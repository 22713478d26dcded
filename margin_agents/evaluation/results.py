"""What an evaluation returns. Rates and scores are in points, from 0 to 100; costs are dollars per task."""

from pydantic import BaseModel, ConfigDict, Field

from margin_agents.evaluation.metrics import Call

Interval = tuple[float, float]
"""This is a 95% interval, from a bootstrap over tasks."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Comparison(Record):
    """This is one method's lead over a rival, on the same tasks. Above 0 is in the method's favour."""

    rival: str
    lead: float
    interval: Interval
    tasks: int
    call: Call


class Bin(Record):
    """This is one point of a reliability diagram."""

    confidence: float
    accuracy: float
    share: float


class Moment(Record):
    """These are one agent's means over a stretch of the first run, which ends after `tasks` tasks."""

    tasks: int
    stated: float
    calibrated: float
    accuracy: float


class AgentResult(Record):
    name: str
    tasks: int
    accuracy: float
    stated: float
    """This is its mean stated confidence."""
    cost: float | None
    trust: list[Moment] = Field(exclude=True, repr=False)


class Spending(Record):
    calls: float
    """A task took this many calls on average."""
    cost: float | None
    seconds: float | None = None


class Coverage(Record):
    answered: float
    error: float | None
    """This share of the answered tasks was wrong."""


class Result(Record):
    trace: str
    verdict: str = ""
    tasks: int
    shuffles: int
    delay: int
    audit: float | None
    intervals: dict[str, dict[str, Interval]]
    """These go by measure and then by method, like the figures that they belong to."""
    notes: list[str]
    comparable: bool = True
    """It is `False` if feedback was mostly on the shown answer alone, so accuracies can't be compared."""


class Calibration(Result):
    """The figures go by method. They are pooled over agents, then averaged over runs."""

    agents: list[AgentResult]
    ece: dict[str, float]
    brier: dict[str, float]
    pairwise: dict[str, float]
    """It is empty if no task had both a right and a wrong answer."""
    margin_against: dict[str, Comparison]
    """This is MARGIN's lead in ECE over `raw`, and over the best `static` and `online` rivals."""
    reliability: dict[str, list[Bin]] = Field(repr=False)
    order_effect: Interval
    """The pool's accuracy, or in a shift MARGIN's ECE, had this range over the runs."""


class Shift(Calibration):
    groups: tuple[str, str]
    shift_at: int
    """The first group has this many tasks. All figures but those of `agents` are of the second."""


class Replay(Calibration):
    pool: str
    """The verdict is about this key of `accuracy`: `learned`, `margin`, or a strategy."""
    needed: list[str] = []
    """These agents are worth keeping. The others add too little, given these."""
    against_best: Comparison
    accuracy: dict[str, float]
    spending: dict[str, Spending]
    probability_ece: float | None
    """This is the ECE of the probability that the pool gives its answer."""
    convergence: dict[int, dict[str, float]]
    """This is the accuracy over the first so many tasks after a cold start."""
    coverage: list[Coverage] = Field(repr=False)
    """Answering only the surest tasks would give this, with the threshold set in hindsight."""
    max_error: float | None
    abstention: Coverage | None
    """The pool answered this much under `max_error`."""


class Kept(Result):
    """`tasks` counts those that judged the pick. The methods are `kept`, `all` and `best_agent`."""

    kept: list[str]
    """They are in the order in which they were picked."""
    best_agent: str
    pool_size: int
    picked_on: int
    accuracy: dict[str, float]
    spending: dict[str, Spending]
    kept_against: dict[str, Comparison]
