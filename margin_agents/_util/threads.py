"""The one background event loop, and the threads on which blocking functions run."""

import asyncio
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from margin_agents.errors import InputError

T = TypeVar("T")


class _Threads:
    """Makes daemon threads on demand, so that one that hangs holds up neither other jobs nor the exit."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._idle = 0
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=[self._loop], name="margin-loop", daemon=True).start()
            return self._loop

    def adopt(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            self._loop = self._loop or loop

    def submit(self, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._idle:
                self._idle -= 1
            else:
                threading.Thread(target=self._work, name="margin-worker", daemon=True).start()
        self._jobs.put((future, job))
        return future

    def _work(self) -> None:
        while True:
            _run(*self._jobs.get())
            with self._lock:
                self._idle += 1


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        try:
            loop.run_forever()
        except (KeyboardInterrupt, SystemExit):  # A user's function raised it, and its caller gets it.
            continue


def _run(future: Future[T], job: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except StopIteration:  # An asyncio future refuses it, and its waiter would hang.
            future.set_exception(RuntimeError("the function raised StopIteration"))
        except BaseException as error:
            future.set_exception(error)


_threads = _Threads()


def after_fork(reset: Callable[[], object]) -> None:
    """A forked child has none of its parent's threads, so what they held must be made anew."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


after_fork(_threads.reset)


def adopt_running_loop() -> None:
    """Spare each call a change of threads. The loop must last as long as the process."""
    _threads.adopt(asyncio.get_running_loop())


def background_loop() -> asyncio.AbstractEventLoop:
    return _threads.loop()


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the background loop and wait for it. Ctrl-C cancels it."""
    future = start(coroutine)
    try:
        return future.result()
    finally:
        future.cancel()


def iterate_sync(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Run a generator on the background loop. Closing the iterator closes it."""

    async def following() -> list[T]:
        async for item in items:
            return [item]
        return []

    try:
        while found := run_sync(following()):
            yield found[0]
    except GeneratorExit:  # In any other case, the generator has ended already.
        asyncio.run_coroutine_threadsafe(items.aclose(), _threads.loop())
        raise


def start(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Start a coroutine on the background loop, for a caller that will block on it."""
    loop = _threads.loop()
    if running_loop() is loop:
        coroutine.close()
        raise InputError(
            "An async agent or verifier made a blocking call to a router, which would wait for ever. "
            "Await the async form (aask, afeedback), or make the function a plain def."
        )
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


async def in_background(coroutine: Coroutine[Any, Any, T]) -> T:
    """Await a coroutine on the background loop, whose connections outlive the caller's loop."""
    loop = _threads.loop()
    if asyncio.get_running_loop() is loop:
        return await coroutine
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))


async def call_function(function: Callable[..., Any], *args: Any) -> Any:
    """Run a user's function: an async one on the current loop, a blocking one on a thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*args)
    job = partial(contextvars.copy_context().run, function, *args)
    result = await asyncio.wrap_future(_threads.submit(job))
    return await result if inspect.isawaitable(result) else result
