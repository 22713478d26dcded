"""The loop: ask a pool, vote, record; later, learn from the outcome."""

from __future__ import annotations

import os
import random
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from margin_agents._util.paths import StrPath
from margin_agents._util.threads import run_sync
from margin_agents.answers import Kind, unwrapped
from margin_agents.learning import cascade
from margin_agents.learning.feedback import Feedback
from margin_agents.learning.learner import Learner, VoteRule
from margin_agents.pool import Agent, Pool, Request
from margin_agents.pool.prompts import Prompts
from margin_agents.records import Decision, Response, question_in
from margin_agents.router import inputs
from margin_agents.router.async_store import AsyncStore
from margin_agents.router.inputs import AskOptions, DecideOptions, FeedbackOptions, Verifier
from margin_agents.router.round import Round
from margin_agents.router.status import Status, status_of
from margin_agents.store import MEMORY, Store

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable

    from margin_agents.pool.agent import Model


class Router:
    """Puts tasks to a pool of agents, and learns how far to trust each. docs/api.md lists the options.

    >>> router = Router()
    >>> decision = router.decide([Response(agent="a", answer="Oslo", confidence=0.9)])
    >>> router.feedback(decision.id, truth="oslo")
    1
    """

    def __init__(
        self,
        agents: Sequence[Agent | Model] = (),
        *,
        store: StrPath | None = None,
        scope: str | None = None,
        vote: VoteRule = "learned",
        strategy: inputs.Strategy = "all",
        max_error: float | None = None,
        audit: float | None = None,
        verifier: Verifier | None = None,
        seed: int | None = None,
        concurrency: int = 16,
        prompts: StrPath | None = None,
        store_text: bool = False,
        alpha: float | None = None,
        bands: int | None = None,
        shrinkage: float | None = None,
        **misspelt: Any,
    ) -> None:
        inputs.refuse_unknown(misspelt, inputs.keyword_options(Router))
        inputs.check_options(scope=scope, verifier=verifier, seed=seed)
        self._policy = inputs.Policy(vote, strategy, max_error, audit)
        self._pool = Pool(agents, concurrency=concurrency, prompts=Prompts(prompts))
        self._scope, self._verifier, self._seeded = scope, verifier, seed is not None
        # The system's generator, unlike Python's, doesn't repeat itself in forked workers.
        self._random = random.Random(f"router {seed}") if self._seeded else random.SystemRandom()
        self._own_kinds: dict[str, Kind] = {}
        settings = {"alpha": alpha, "bands": bands, "shrinkage": shrinkage}
        self._store = Store(
            os.environ.get("MARGIN_AGENTS_STORE") or MEMORY if store is None else store,
            {name: value for name, value in settings.items() if value is not None},
        )
        self._async_store = AsyncStore(self._store, store_text=store_text)

    @property
    def agents(self) -> tuple[Agent, ...]:
        return self._pool.agents

    def ask(self, task: inputs.Task, **options: Unpack[AskOptions]) -> Decision:
        """Put a task, as a string or a list of messages, to the pool, and wait for the decision."""
        return run_sync(self.aask(task, **options))

    async def aask(self, task: inputs.Task, **options: Unpack[AskOptions]) -> Decision:
        """`ask`, for async code."""
        inputs.refuse_unknown(options, AskOptions.__annotations__)
        inputs.check_pool(self.agents)
        messages = inputs.messages_of(task)
        round_ = self._round(question_in(messages), [agent.name for agent in self.agents], options)
        seed, luck = self._random.getrandbits(31) if self._seeded else None, self._random.random()
        learner = await self._async_store.learner(round_.scope)
        exploring = luck < cascade.share_asking_everyone(learner.outcomes)
        saving = self._policy.strategy == "cascade" and not exploring
        request = Request(messages, round_.kind, options.get("params") or {}, seed, stop_early=saving)
        if saving:
            await self._ask_in_turn(request, round_, learner)
        else:
            await round_.add(await self._pool.ask(request))
        return await self._async_store.arecord(round_.close(learner), answers=round_.kind.short)

    def decide(
        self, responses: Iterable[Response], *, task: str = "", **options: Unpack[DecideOptions]
    ) -> Decision:
        """Vote on responses that were gathered elsewhere. `task` is for a verifier."""
        inputs.refuse_unknown(options, ["task", *DecideOptions.__annotations__])
        responses = inputs.checked_responses(responses)
        round_ = self._round(task, [one.agent for one in responses], options)
        round_.add_gathered(responses)
        if round_.verifier is not None:
            run_sync(round_.verify())
        case = round_.close(self._store.learner_for_deciding(round_.scope))
        return self._async_store.record(case, answers=round_.kind.short)

    def feedback(self, decision_id: str | None = None, **given: Unpack[FeedbackOptions]) -> int:
        """Teach by the right answer, by whether the winner was right, or by each agent's outcome.

        Returns the number of decisions for which this was news, so 0 for a repeat.
        """
        inputs.refuse_unknown(given, FeedbackOptions.__annotations__)
        by, label = inputs.id_or_key(decision_id, given.get("key"))
        feedback = Feedback(given.get("truth"), given.get("correct"), given.get("outcomes"))
        scope, replace = given.get("scope"), given.get("replace", False)
        return self._store.feedback(by, label, feedback, scope=scope, replace=replace, kinds=self._own_kinds)

    async def afeedback(self, decision_id: str | None = None, **given: Unpack[FeedbackOptions]) -> int:
        """`feedback`, off the event loop."""
        return await self._async_store.off_loop(partial(self.feedback, decision_id, **given))

    def decisions(self, key: str) -> list[Decision]:
        """The decisions under a key, oldest first, with the grades on record. Unstored text is empty."""
        inputs.check_label(key, "A key")
        return [case.graded(grades) for case, grades in self._store.cases(key)]

    def status(self, scope: str | None = None) -> Status:
        """What has been learned, in every scope or in one."""
        return status_of(self._store, scope)

    def as_runnable(self, **options: Unpack[AskOptions]) -> Runnable[Any, Decision]:
        """A LangChain runnable from a task to a `Decision`. The options are defaults for `ask`."""
        from margin_agents.langchain.runnable import RouterRunnable

        return RouterRunnable(self, options)

    def close(self) -> None:
        """Close the store's connections now, rather than when the router is collected."""
        self._store.database.close()

    def _round(self, task: str, pool: Sequence[str], options: DecideOptions) -> Round:
        kind, scope, key = options.get("kind", "text"), options.get("scope"), options.get("key")
        inputs.check_options(scope=scope, key=key, verifier=options.get("verifier"))
        verifier = options.get("verifier") or self._verifier
        shape = {name: options.get(name) for name in ("choices", "schema", "compare")}
        made = inputs.kind_for(kind, verified=verifier is not None, **shape)
        if made is kind:
            self._own_kinds[made.name] = unwrapped(made)
        audit = self._policy.audit is not None and self._random.random() < self._policy.audit
        return Round(
            task, made, scope or self._scope or made.name, key, verifier, self._policy, tuple(pool), audit
        )

    async def _ask_in_turn(self, request: Request, round_: Round, learner: Learner) -> None:
        agents = {agent.name: agent for agent in self.agents}
        waiting = learner.prospects(cascade.relative_costs(await self._pool.prices()))
        while waiting:
            await round_.add(await self._pool.ask(request, [agents[waiting.pop(0).agent]]))
            if waiting and round_.is_settled(learner, waiting):
                break
