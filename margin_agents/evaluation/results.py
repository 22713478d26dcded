"""What an evaluation returns. Rates and scores are in points, from 0 to 100; costs are dollars per task."""

from pydantic import BaseModel, ConfigDict, Field

from margin_agents.evaluation.metrics import Call

Interval = tuple[float, float]
"""95%, from a bootstrap over tasks."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Comparison(Record):
    """One method's lead over a rival, on the same tasks. Above 0 is in the method's favour."""

    rival: str
    lead: float
    interval: Interval
    tasks: int
    call: Call


class Bin(Record):
    """One point of a reliability diagram."""

    confidence: float
    accuracy: float
    share: float


class Moment(Record):
    """One agent's means over a stretch of the first run, which ends after `tasks` tasks."""

    tasks: int
    stated: float
    calibrated: float
    accuracy: float


class AgentResult(Record):
    name: str
    tasks: int
    accuracy: float
    stated: float
    """Its mean stated confidence."""
    cost: float | None
    trust: list[Moment] = Field(exclude=True, repr=False)


class Spending(Record):
    calls: float
    """Per task."""
    cost: float | None
    seconds: float | None = None


class Coverage(Record):
    answered: float
    error: float | None
    """Among the answered."""


class Result(Record):
    trace: str
    verdict: str = ""
    tasks: int
    shuffles: int
    delay: int
    audit: float | None
    intervals: dict[str, dict[str, Interval]]
    """By measure, then by method, like the figures that they belong to."""
    notes: list[str]
    comparable: bool = True
    """`False` if feedback was mostly on the shown answer alone, so that accuracies can't be compared."""


class Calibration(Result):
    """The figures go by method. They are pooled over agents, then averaged over runs."""

    agents: list[AgentResult]
    ece: dict[str, float]
    brier: dict[str, float]
    pairwise: dict[str, float]
    """Empty if no task had both a right and a wrong answer."""
    margin_against: dict[str, Comparison]
    """MARGIN's lead in ECE over `raw`, and over the best `static` and `online` rivals."""
    reliability: dict[str, list[Bin]] = Field(repr=False)
    order_effect: Interval
    """The lowest and the highest figure of a single run: the pool's accuracy, or in a shift MARGIN's ECE."""


class Shift(Calibration):
    groups: tuple[str, str]
    shift_at: int
    """How many tasks phase 1 has. All figures but those of `agents` are of phase 2."""


class Replay(Calibration):
    pool: str
    """The key of `accuracy` that the verdict is about: `learned`, `margin`, or a strategy."""
    needed: list[str] = []
    """The agents worth keeping. The others add too little, given these."""
    against_best: Comparison
    accuracy: dict[str, float]
    spending: dict[str, Spending]
    probability_ece: float | None
    """Of the probability that the pool gives its answer."""
    convergence: dict[int, dict[str, float]]
    """From a cold start, the accuracy over the first so many tasks."""
    coverage: list[Coverage] = Field(repr=False)
    """What answering only the surest tasks would give, with the threshold set in hindsight."""
    max_error: float | None
    abstention: Coverage | None
    """What `max_error` gave."""


class Kept(Result):
    """`tasks` counts those that judged the pick. The methods are `kept`, `all` and `best_agent`."""

    kept: list[str]
    """In the order in which they were picked."""
    best_agent: str
    pool_size: int
    picked_on: int
    accuracy: dict[str, float]
    spending: dict[str, Spending]
    kept_against: dict[str, Comparison]
