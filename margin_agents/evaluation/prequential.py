"""The rounds that a router plays, on recorded answers and with no store: decide first, learn afterwards."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import NamedTuple, get_args

import numpy as np

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.evaluation.orders import Order
from margin_agents.evaluation.trace import Entry, Flags, Floats, Ints, Trace, grades_of, votes_in
from margin_agents.learning.agents.dawid_skene import WINDOW, LatestPeers
from margin_agents.learning.choose import Choice
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Observation
from margin_agents.learning.policy import Policy, VoteRule
from margin_agents.learning.routing.cost_controller import Pace, Pacer, relative_costs
from margin_agents.learning.routing.round import Labelling, Round
from margin_agents.learning.routing.strategies import strategy_of
from margin_agents.learning.scorers.base import Scores
from margin_agents.learning.student.student import Example, Lesson, Student
from margin_agents.records import STUDENT


class Run(NamedTuple):
    chosen: dict[str, Ints]
    """Under each vote, these rows won, in the run's order. A task's first row stands in for the student."""
    right: dict[str, Floats]
    """Under each vote, the pool's answers had these grades. That of a merged record is no row's."""
    probability: Floats
    abstained: Flags
    calibrated: Floats
    """This goes by the trace's rows, and is NaN where the agent had no vote."""
    asked: Flags
    """These rows of the trace were asked for."""
    seconds: float
    """All the tasks together took this long."""


def play(trace: Trace, order: Order, policy: Policy, tick: Callable[[], None] = lambda: None) -> Run:
    learner = replace(Learner.new(trace.settings), tracks_accuracy=strategy_of(policy).needs_accuracies)
    # The rules are compared where everyone is asked. Any other strategy has followed one of them.
    rules = [policy["vote"]] if strategy_of(policy).needs_accuracies else get_args(VoteRule)
    scope = RecordedScope(learner, policy, trace.prices)
    waiting: defaultdict[int, list[tuple[int, Callable[[], None]]]] = defaultdict(list)
    chosen: dict[str, list[int]] = {rule: [] for rule in rules}
    right: dict[str, list[float]] = {rule: [] for rule in chosen}
    probability, abstained, calibrated = [], [], np.full(len(trace.rows), np.nan)
    asked, seconds = np.zeros(len(trace.rows), bool), 0.0
    steps = zip(order.tasks.tolist(), order.taught.tolist(), order.draws, strict=True)
    for now, (task, taught, draw) in enumerate(steps):
        played = scope.decide(trace.tasks[task], draw, trace.exclusive, taught)
        observation, scores, seconds = played.observation, played.scores, seconds + played.seconds
        row_of = {entry.agent: row for row, entry in enumerate(trace.tasks[task], trace.starts[task])}
        rows, grades = [row_of[vote.agent] for vote in observation.heard], grades_of(played.graded)
        asked[[row_of[entry.agent] for entry in played.asked]] = True
        probability.append(played.choice.probability)
        abstained.append(played.choice.abstained)
        calibrated[rows] = scores.calibrated[: len(rows)]
        for rule in rules:
            best = played.choice.candidate if rule == policy["vote"] else scores.candidates(rule)[0]
            if (speaker := scores.speaker(best)) == len(rows):
                chosen[rule].append(int(trace.starts[task]))
                right[rule].append(grades.known.get(STUDENT, np.nan))
                continue
            chosen[rule].append(row := rows[speaker])
            right[rule].append(
                grades.marks.share(best.column) if best.column and grades.marks else trace.grade[row]
            )
        lessons = trace.tasks[task][0].lessons
        if lessons is None:
            waiting[now + order.delay].append((0, partial(scope.learn, played, "outcome", grades)))
        for lesson in lessons or ():
            due = now + order.delay + lesson.delay
            waiting[due].append((lesson.number, partial(scope.learn, played, lesson.type, lesson.grades)))
        for _, teach in sorted(waiting.pop(now, ()), key=itemgetter(0)):
            teach()
        tick()
    return Run(
        {rule: np.array(rows) for rule, rows in chosen.items()},
        {rule: np.array(grades) for rule, grades in right.items()},
        np.array(probability),
        np.array(abstained),
        calibrated,
        asked,
        seconds,
    )


class Played(NamedTuple):
    observation: Observation
    scores: Scores
    choice: Choice
    voters: list[Entry]
    asked: list[Entry]
    graded: list[Entry]
    """These are the voters, and those that came too late but were heard out."""
    seconds: float


class RecordedScope:
    """It decides as a router does, from recorded entries. Each takes its `seconds` to come."""

    def __init__(self, learner: Learner, policy: Policy, prices: Mapping[str, float | None]) -> None:
        self._learner, self._policy, self._prices = learner, policy, prices
        self._costs = relative_costs(prices, policy["cost_target"])
        self._peers, self._latest = LatestPeers(), deque[Observation](maxlen=WINDOW)
        self._pacer = Pacer(Pace(), learner.outcomes)
        self._student, self._examples = Student(), itertools.count()

    def learn(self, played: Played, type_: str, grades: Grades) -> None:
        observation, labelled = played.observation, played.voters[0].labelled
        self._learner.learn_event(type_, observation, grades, played.scores)
        if labelled and type_ != "verdict" and observation.drawn is not False:
            answers = [entry.answer or "" for entry in played.voters]
            example = Example.of(labelled.choices, observation.votes, answers, grades)
            self._student.learn(
                [Lesson(next(self._examples), example, None if grades.is_hint else labelled.text)]
            )

    def _labelling(self, entry: Entry) -> Labelling[Entry] | None:
        if (labelled := entry.labelled) is None:
            return None
        return Labelling(
            self._student.consult(labelled.labels, labelled.text),
            lambda label: Entry(entry.task, STUDENT, 0, labelled.grade(label), label, labelled=labelled),
        )

    def decide(self, entries: Sequence[Entry], draw: float, exclusive: bool, audited: bool) -> Played:
        """The pool is the agents whose answer is on record."""
        recorded, outcomes = {entry.agent: entry for entry in entries}, self._learner.outcomes
        round_ = Round(
            self._learner,
            self._policy,
            {agent: self._costs[agent] for agent in recorded},
            votes_in,
            draw,
            may_explore=strategy_of(self._policy).asks_one and outcomes > 0,
            peers=self._peers.get(self._learner.roster.told, lambda: self._latest),
            pace=self._pacer.pace,
            priors={entry.agent: entry.prior for entry in entries if entry.prior},
            graded_share=self._pacer.graded_share(outcomes),
            labelling=self._labelling(entries[0]),
        )
        now, due = 0.0, dict[str, float]()
        while step := round_.step():
            due |= {agent: now + (recorded[agent].seconds or 0) for agent in step.ask}
            now = min(due.values())
            for agent in [agent for agent, time in due.items() if time == now]:
                round_.add(agent, recorded[agent])
                round_.checks[agent] = recorded[agent].checks or {}
                del due[agent]
        observation, choice, *_ = round_.close(round_.candidates(), exclusive=exclusive, audited=audited)
        voters, late = round_.answers, [recorded[agent] for agent in due if round_.hears_out_the_late]
        if late:
            observation = replace(observation, shadows=votes_in([*voters, *late])[len(voters) :])
        self._latest.append(observation)
        self._peers.new_decisions += 1
        self._pacer.decided(
            sum(self._prices[agent] or 0 for agent in round_.asked), self._policy["cost_target"]
        )
        return Played(
            observation,
            round_.scores,
            choice,
            voters,
            list(map(recorded.__getitem__, round_.asked)),
            voters + late,
            now,
        )
