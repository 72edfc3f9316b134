"""Measure what the gate adds to an allowed call. The rules must allow the tool `noop`."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import sayso


@sayso.wrap
def noop(order: str, cents: int) -> None:
    pass


@sayso.wrap(name="noop")
async def noop_async(order: str, cents: int) -> None:
    pass


async def measure(label: str, fn: Callable[[str, int], Awaitable[None] | None]) -> None:
    times = []
    for cents in range(2200):
        began = time.perf_counter()
        if result := fn("A7", cents):
            await result
        times.append((time.perf_counter() - began) * 1000)
    times = sorted(times[200:])
    print(f"{label}: median {times[1000]:.2f} ms, p99 {times[1980]:.2f} ms")


asyncio.run(measure("sync", noop))
asyncio.run(measure("async", noop_async))
