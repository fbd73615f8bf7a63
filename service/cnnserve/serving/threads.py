"""Work on a thread, on behalf of a request."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial


async def on_thread[T, *Arguments](threads: Executor, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """A thread cannot be stopped. So a cancelled caller waits for it, and holds on to its memory until then."""
    submitted = threads.submit(contextvars.copy_context().run, partial(work, *arguments))
    outcome = asyncio.wrap_future(submitted)
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        if not submitted.cancel():
            await wait_out(outcome)
        raise


async def wait_out[T](work: asyncio.Future[T]) -> None:
    """Until it has ended, in whatever way."""
    await asyncio.wait([work])
    if not work.cancelled():
        work.exception()  # or asyncio would log it as forgotten
