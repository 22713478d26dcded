"""The public face of the two paths: ask a pool and record the decision; later, learn from the outcome."""

from __future__ import annotations

import os
import random
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from margin_agents import tracing
from margin_agents._util.background import Background
from margin_agents._util.labels import check_label
from margin_agents._util.options import completed, listing, refuse_unknown
from margin_agents._util.threads import run_sync
from margin_agents._util.times import moment_of
from margin_agents.answers import KIND_OPTIONS, Kind, is_built_in
from margin_agents.answers.kinds.tool_turn import with_tools
from margin_agents.errors import InputError, NoAnswerError, StoreError
from margin_agents.feedback.review import to_review
from margin_agents.feedback.teaching import FeedbackOptions, FeedbackRequest, stored_decision, teach
from margin_agents.learning.routing.strategies import strategy_of
from margin_agents.pool import Agent, Pool, Request
from margin_agents.pool.prompts import Prompts
from margin_agents.records import Decision, Message, Response, question_in, whole_characters
from margin_agents.reporting.reasons import explained
from margin_agents.reporting.status import Status, status_of
from margin_agents.router import inputs
from margin_agents.router.ask import FOLLOWING, Asking
from margin_agents.router.budget import Budget
from margin_agents.router.calls import Caller
from margin_agents.router.checks import Checking, Judges
from margin_agents.router.decide import PendingDecision
from margin_agents.router.options import AskOptions, DecideOptions, RouterOptions
from margin_agents.router.prices import PastPrices
from margin_agents.router.scopes import AsyncStore
from margin_agents.router.shadows import add_late
from margin_agents.store import MEMORY, DecisionRecord, Store, erasing
from margin_agents.store.conversation import conversation_of
from margin_agents.store.entries import Unanswered

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable

    from margin_agents.pool.agent import Model

CLOSING_SECONDS = 10
Stored = TypeVar("Stored", DecisionRecord, Unanswered)


class Router:
    """A router puts tasks to a pool of agents, and learns from feedback how far to trust each.

    Each agent is an `Agent`, a LiteLLM name or a LangChain model. A router that only takes feedback, or only
    calls `decide`, needs none. Threads and event loops can share a router, and it survives a fork.

    >>> router = Router()
    >>> decision = router.decide([Response(agent="a", answer="Oslo", confidence=0.9)])
    >>> router.feedback(decision.id, truth="oslo")
    1
    """

    @listing(RouterOptions)
    def __init__(self, agents: Sequence[Agent | Model] = (), **options: Unpack[RouterOptions]) -> None:
        self._options = options = completed(RouterOptions, options)
        self._strategy = strategy_of(options)
        self._prompts = Prompts(options["prompts"])
        self._pool = Pool(agents, concurrency=options["concurrency"], prompts=self._prompts)
        seed, store = options["seed"], options["store"]
        # The system's generator, unlike Python's, doesn't repeat itself in forked workers.
        self._random = random.SystemRandom() if seed is None else random.Random(f"router {seed}")
        self._own_kinds: dict[str, Kind] = {}
        settings = {name: options.get(name) for name in ("alpha", "bands", "shrinkage")}
        self._store = Store(
            os.environ.get("MARGIN_AGENTS_STORE") or MEMORY if store is None else store,
            {name: value for name, value in settings.items() if value is not None},
            store_text=options["store_text"],
        )
        self._async_store = AsyncStore(self._store, options)
        budget = None if options["budget"] is None else Budget(self._store, options["budget"])
        self._caller = Caller(self._pool, budget, Background())
        self._past_prices = PastPrices(self._pool, self._store)
        self._judges_of = partial(Judges, caller=self._caller, prompts=self._prompts, breakers={})
        self._judges = self._judges_of(options["judges"])

    @property
    def agents(self) -> tuple[Agent, ...]:
        """These are the agents of the pool."""
        return self._pool.agents

    @property
    def options(self) -> RouterOptions:
        """This is a copy of the options that the router was made with, and of the defaults of the others."""
        return self._options.copy()

    def ask(self, task: inputs.Task, **options: Unpack[AskOptions]) -> Decision:
        """Put a task to the pool, and return the `Decision`.

        The task is a string, or a list of OpenAI-style or LangChain messages, of up to 4,000,000 characters.
        If no agent answers, this raises `NoAnswerError`.
        """
        return run_sync(self.aask(task, **options))

    async def aask(self, task: inputs.Task, **options: Unpack[AskOptions]) -> Decision:
        """Put a task to the pool from async code. It takes the same options as `ask`."""
        options = completed(AskOptions, options)
        inputs.check_pool(self.agents)
        deadline = options.get("deadline") or self._options["deadline"]
        messages = inputs.messages_of(task)
        pending = self._pending(question_in(messages), messages, options, options.get("params"))
        seed = None if self._options["seed"] is None else self._random.getrandbits(31)
        draw = self._random.random()
        request = Request(messages, pending.kind, options.get("params") or {}, seed)
        if row := options.get("row"):
            pending.digest, pending.digests = row.digest, row.digests
            request = replace(request, examples=row.examples, answers=row.answers)
        pending.id = options.get("decision_id") or pending.id
        if asked := options.get("asked"):
            request = replace(request, kind=asked.kind, asked=asked)
            await self._pool.identify()
        with tracing.decision(pending.id, pending.scope, self._strategy.name, messages) as ended:
            state = await self._async_store.astate(pending.scope)
            if self._strategy.weighs_prices or self._caller.budget:
                await self._past_prices.recall(pending.scope)
            if pending.comparison.labels:
                students, count = self._async_store.students, None if row else self._options["examples"]
                if examples := await self._async_store.off_loop(pending.consult, students, count):
                    request = request.with_examples(examples)
            asking = Asking(self._caller, pending, request, deadline, options.get("listener"))
            # The server and ChatMargin hand on OpenAI's `user` among the parameters.
            user = options.get("user") or request.params.get("user")
            try:
                record = await asking.run(state, draw)
            except NoAnswerError as error:
                ask = Unanswered(pending.id, pending.scope, pending.key, error.failures)
                await self._async_store.unanswered(self._with_origin(ask, messages, user))
                raise
            self._remember(pending.comparison.kind)  # The vote may have settled which fields count.
            record = self._with_origin(record, messages, user)
            decision = ended(await self._async_store.arecord(record, across_scopes=bool(asked)))
        asking.follow_up(record, partial(add_late, self._store, own_kinds=self._own_kinds))
        return decision

    def decide(
        self, responses: Iterable[Response], *, task: str = "", **options: Unpack[DecideOptions]
    ) -> Decision:
        """Vote on responses that were gathered elsewhere, and return the `Decision`.

        `task` is the question that they answer. Verifiers, judges, the student and the comparison of prose
        read it. The options are those of `ask`, without `params` and `deadline`.
        """
        refuse_unknown(options, ["task", *DecideOptions.__annotations__])
        options = completed(DecideOptions, options)
        responses = inputs.checked_responses(responses)
        messages = [{"role": "user", "content": task}]
        pending = self._pending(task, messages, options)
        with tracing.decision(pending.id, pending.scope, None, messages) as ended:
            state = self._async_store.state(pending.scope)
            pending.consult(self._async_store.students)
            pending.limit(self._options["deadline"])
            draw = self._random.random() if state.may_explore else 0
            record = self._with_origin(pending.decide(responses, state, draw), messages, options.get("user"))
            return ended(self._async_store.record(record))

    def feedback(self, decision_id: str | None = None, **given: Unpack[FeedbackOptions]) -> int:
        """Teach the pool by exactly one of `truth`, `correct` and `outcomes`.

        Name the decision by its id or by `key`. This returns the number of decisions for which the feedback
        was news, so a repeat returns 0. See docs/feedback.md.
        """
        refuse_unknown(given, FeedbackOptions.__annotations__)
        return teach(self._store, [FeedbackRequest.of(decision_id, given)], self._own_kinds)

    async def afeedback(self, decision_id: str | None = None, **given: Unpack[FeedbackOptions]) -> int:
        """Give feedback from async code, without blocking the event loop."""
        return await self._async_store.feedback(partial(self.feedback, decision_id, **given))

    def forget(
        self, decision_id: str | None = None, *, key: str | None = None, user: str | None = None
    ) -> int:
        """Erase one decision, or all of a key or of a user, and learn again without them.

        This returns the number of decisions that were erased. It rewrites the store's files, which takes
        time. See docs/store.md#forgetting.
        """
        named = {"id": decision_id, "key": key, "user": user}
        given = [(by, label) for by, label in named.items() if label is not None]
        if len(given) != 1:
            raise InputError("Say what to forget by exactly one of a decision's id, key= and user=.")
        return erasing.forget(self._store, *given[0])

    def decision(self, decision_id: str) -> Decision:
        """Read one decision from the store, with its grades and the reasons for it."""
        return explained(stored_decision(self._store, decision_id))

    def decisions(self, key: str) -> list[Decision]:
        """Read the decisions under a key, oldest first. Text that was not stored is empty."""
        check_label(key, "A key")
        return list(map(explained, self._store.find("key", key)))

    def review(self, n: int, scope: str | None = None) -> list[Decision]:
        """Pick the `n` ungraded decisions that would teach most, with some random ones among them."""
        picked = to_review(self._store, n, scope, self._random)
        with suppress(StoreError):  # One who may only read the store can't grade them either.
            if picked and self._store.database.is_current:
                self._store.pick([stored.record.decision.id for stored in picked])
        return list(map(explained, picked))

    def status(self, scope: str | None = None, since: str | date | timedelta | None = None) -> Status:
        """Return the `Status` of every scope, or of one. `since` limits its activity, as in `"7d"`."""
        start = None if since is None else moment_of(since)
        return status_of(self._store, scope, start, self._options["budget"])

    def as_runnable(self, **options: Unpack[AskOptions]) -> Runnable[Any, Decision]:
        """Make a LangChain runnable from a task to a `Decision`. The options are defaults for `ask`."""
        from margin_agents.langchain.runnable import RouterRunnable

        return RouterRunnable(self, options)

    def close(self) -> None:
        """Wait up to ten seconds for shadow agents to finish, and close the store's connections."""
        self._caller.background.finish(FOLLOWING, CLOSING_SECONDS)
        self._store.close()

    def _with_origin(self, record: Stored, messages: list[Message], user: str | None) -> Stored:
        conversation = conversation_of(messages) if self._options["store_text"] else None
        return record._replace(user=user or None, conversation=conversation)

    def _remember(self, kind: Kind) -> None:
        if not is_built_in(kind):
            self._own_kinds[kind.name] = kind
        elif kind.known_as:
            self._own_kinds[kind.known_as] = kind

    def _pending(
        self,
        task: str,
        messages: list[Message],
        options: DecideOptions,
        params: Mapping[str, Any] | None = None,
    ) -> PendingDecision:
        scope, key = options.get("scope"), options.get("key")
        verifier, audit = options.get("verifier") or self._options["verifier"], self._options["audit"]
        shape = {name: options.get(name) for name in KIND_OPTIONS}
        kind = inputs.kind_for(options.get("kind", "text"), verified=verifier is not None, **shape)
        self._remember(kind.stored_as())
        kind = with_tools(kind, params or {})
        audited = audit is not None and self._random.random() < audit
        scope = scope or self._options["scope"] or kind.name
        named = options.get("judges")
        judges = self._judges if named is None else self._judges_of(named)
        is_checked = verifier or judges.functions or judges.models
        checking = Checking(verifier, judges, task, messages) if is_checked else None
        priors = {agent.name: agent.prior for agent in self.agents if agent.prior}
        task = whole_characters(str(task))
        return PendingDecision(task, kind, scope, key, checking, self._options, audited, priors=priors)


def store_of(router: Router) -> Store:
    """This is the package's own way in, for files, commands and the page, which work on many decisions."""
    return router._store  # noqa: SLF001


def scopes_of(router: Router) -> AsyncStore:
    """This has what the router has worked out about its scopes, such as their students."""
    return router._async_store  # noqa: SLF001
