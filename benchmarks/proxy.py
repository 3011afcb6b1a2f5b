"""What Surefoot's proxy adds to a call, beside a bare relay and LiteLLM's proxy. See docs/performance.md."""

import argparse
import asyncio
import gc
import os
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, median

import aiohttp
import uvloop
from proxy_parts import stage, traffic

from surefoot.store import RunFilter, Store

CONNECTIONS = 32
BURST = 200
COLUMNS = {
    "bare": "bare relay",
    "litellm": "LiteLLM proxy",
    "relay": "Surefoot",
    "listed": "Surefoot, via LiteLLM",
}
OURS = ("relay", "listed", "redacting")
# Runs in the throughput test: enough to keep each server busy for a few seconds.
LOAD = {"bare": 384, "litellm": 32, "relay": 384, "listed": 32}


class Bench:
    """`share` scales how much is sent."""

    def __init__(self, session, targets, share):
        self.session, self.targets, self.share = session, targets, share
        self.compared = [name for name in COLUMNS if name in targets]
        self.sent = Counter()
        self.seed = 0

    def some(self, count):
        return max(round(count * self.share), 1)

    def fresh_runs(self, count, **options):
        self.seed += 1
        return traffic.agent_runs(self.some(count), self.seed, **options)

    async def call(self, name, body, headers=None):
        """Seconds to the first byte of the reply's body."""
        began = time.perf_counter()
        url = self.targets[name].url + "/v1/chat/completions"
        async with self.session.post(url, data=body, headers=headers) as reply:
            first = await reply.content.readany()
            seconds = time.perf_counter() - began
            rest = await reply.read()
            if reply.status != 200:
                sys.exit(f"{name} answered {reply.status}: {first + rest!r}")
        self.sent[name] += 1
        return seconds

    async def settle(self, name):
        """Reading a run waits for the writer's backlog."""
        if name in OURS:
            await (await self.session.get(self.targets[name].url + "/api/runs/none")).read()

    async def added(self, runs, average=median, *, skip=0, headers=None):
        """Milliseconds over a direct call. The servers take turns by run, so that all meet the same noise."""
        seconds = defaultdict(list)
        for run in runs:
            for name in ("direct", *self.compared):
                seconds[name] += [await self.call(name, body, headers) for body in run][skip:]
                await self.settle(name)
                await asyncio.sleep(0.005)
        return {name: 1000 * (average(seconds[name]) - average(seconds["direct"])) for name in self.compared}

    async def rate(self, name, runs):
        """Requests a second past the runs' first ones, until all are stored. The runs take turns by step."""

        async def work(waiting):
            for body in waiting:
                await self.call(name, body)

        for number, bodies in enumerate(map(iter, zip(*runs, strict=True))):
            await asyncio.gather(*(work(bodies) for _ in range(CONNECTIONS)))
            if number == 0:
                await self.settle(name)
                began = time.perf_counter()
        await self.settle(name)
        return len(runs) * (len(runs[0]) - 1) / (time.perf_counter() - began)

    async def all_at_once(self, name, bodies):
        began = time.perf_counter()
        await asyncio.gather(*(self.call(name, body, {"x-surefoot-experiment": "burst"}) for body in bodies))
        seconds = time.perf_counter() - began
        await self.settle(name)
        return seconds


async def first_call(bench):
    """Each opening is new to the server, and so is embedded."""
    openings = [[body] for body in traffic.openings(1 + bench.some(30), sentences=0)]
    await bench.call("direct", openings[0][0])
    first, later = await bench.added(openings[:1]), await bench.added(openings[1:])
    print_row("The first guided call, added ms", first)
    print_row("A later run's first call, added ms", later)
    print_row("The first ÷ a later one", quotient(first, later), goal="as any other", relative=False)


async def usual_steps(bench):
    for options in ({}, {"stream": True}):
        await bench.added(bench.fresh_runs(1, **options))
    figures = await bench.added(bench.fresh_runs(24), skip=1)
    print_row("Recording and injecting, added ms", figures, at_most=1.5)
    figures = await bench.added(bench.fresh_runs(6, stream=True), skip=1)
    print_row("The same streamed, to the first byte", figures)
    figures = {name: await bench.rate(name, bench.fresh_runs(LOAD[name])) for name in bench.compared}
    print_row(f"Requests a second, on {CONNECTIONS} connections", figures, at_least=0.4)
    lone = [run[6:11][::-1] for run in bench.fresh_runs(24)]  # backwards, so that none continues another
    figures = await bench.added(lone, headers={"x-surefoot-arm": "control"})
    print_row("A conversation first seen midway, added ms", figures, at_most=3)


async def retrieval(bench, airline):
    if airline:
        airline = airline[: bench.some(50)]  # one run of each task
        print_row("Airline runs, mean added ms", await bench.added(airline, fmean))
    runs = airline[::5] or bench.fresh_runs(6)
    figures = await bench.added(runs, fmean, headers={"x-surefoot-agent": stage.EVERY_STEP})
    print_row("Retrieval at every step, mean added ms", figures, at_most=6)


async def long_runs(bench):
    early, late = [
        await bench.added(bench.fresh_runs(4, steps=range(step - 10, step + 6)), skip=5) for step in (50, 500)
    ]
    print_row("Step 50, added ms", early)
    print_row("Step 500, added ms", late)
    beyond = {name: figure - (late["bare"] - early["bare"]) for name, figure in late.items()}
    title = "Step 500, less the relay's growth, ÷ step 50"
    print_row(title, quotient(beyond, early), at_most=1.5, relative=False)


async def redaction(bench):
    """The same requests, from few conversations at a time and from more than a cache of messages holds."""
    runs = bench.fresh_runs(384, steps=range(50, 57))
    half, size = len(runs) // 2, max(len(runs) // 12, 1)
    groups = [runs[start : start + size] for start in range(0, half, size)]
    few = median([await bench.rate("redacting", group) for group in groups])
    many = await bench.rate("redacting", runs[half:])
    print_row(f"With redaction, requests a second, {size} long conversations", {"relay": few}, relative=False)
    print_row(f"The same, {len(runs) - half} conversations", {"relay": many}, relative=False)
    print_row("Few ÷ many", {"relay": few / many}, goal="no cliff", relative=False)


async def burst(bench):
    bodies = traffic.openings(BURST, sentences=6)
    figures = {name: await bench.all_at_once(name, bodies) for name in bench.compared}
    print_row(f"A burst of {BURST} new runs, seconds for all", figures)


async def measure(targets, airline, share):
    headers = {"content-type": "application/json", "authorization": f"Bearer {stage.KEY}"}
    async with aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0)) as session:
        for target in targets.values():
            await stage.until_ready(session, target)
        bench = Bench(session, targets, share)
        gc.disable()
        print(f"| | {' | '.join(COLUMNS.values())} | Surefoot ÷ bare relay | goal |")
        print("|---|" + "--:|" * (len(COLUMNS) + 1) + "---|")
        await first_call(bench)
        await usual_steps(bench)
        await retrieval(bench, airline)
        await long_runs(bench)
        await redaction(bench)
        await burst(bench)
        return bench.sent


def quotient(above, below):
    return {name: above[name] / below[name] for name in above}


def print_row(title, figures, *, at_most=None, at_least=None, goal="", relative=True):
    """A goal is for Surefoot's figure over the bare relay's, or for the figure itself unless `relative`."""

    def cell(value):
        return "" if value is None else f"{value:,.0f}" if value > 100 else f"{value:.2f}"

    ratio = figures["relay"] / (figures["bare"] if relative else 1)
    if at_most:
        goal = f"≤ {at_most:g}: {'met' if ratio <= at_most else 'missed'}"
    elif at_least:
        goal = f"≥ {at_least:g}: {'met' if ratio >= at_least else 'missed'}"
    cells = map(cell, [*map(figures.get, COLUMNS), ratio if relative else None])
    print(f"| {title} | {' | '.join(cells)} | {goal} |", flush=True)


def is_all_recorded(name, target, store, sent):
    target.process.terminate()
    target.process.wait()
    runs = store.summaries.of(RunFilter())
    steps, probed = sum(run.steps or 0 for run in runs), sum(run.probed for run in runs)
    degraded = sum(run.degraded for run in runs)
    guided = [bool(each.steps[0].guidelines) for each in store.trajectories(RunFilter(experiment="burst"))]
    print(
        f"{COLUMNS.get(name, 'With redaction')}: {steps:,} of {sent:,} steps in {len(runs):,} runs, "
        f"{probed:,} probed, {degraded} runs degraded."
        + (f" Of the burst, {sum(guided)} of {len(guided)} got a guideline." if guided else "")
    )
    return steps == sent and not degraded and all(guided)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", type=Path, help="`litellm` command with the proxy extra")
    parser.add_argument("--airline", type=Path, help="tau-bench's gpt-4o-airline.json")
    parser.add_argument("--quick", action="store_true", help="a tenth of the calls, to see that it works")
    options = parser.parse_args()
    airline, replies = traffic.airline_runs(options.airline) if options.airline else ([], {})
    began, load = time.monotonic(), os.getloadavg()[0]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        targets = stage.start_all(stack, folder, options.litellm, traffic.REPLIES | replies)
        sent = uvloop.run(measure(targets, airline, 0.1 if options.quick else 1))
        print()
        whole = [is_all_recorded(name, targets[name], Store(folder / name), sent[name]) for name in OURS]
    size = fmean(map(len, traffic.agent_runs(1, 0)[0][1:])) / 1000
    print(
        f"{size:.1f} kB a request; {os.cpu_count()} cores, load {load:.1f}; {time.monotonic() - began:.0f} s."
    )
    if not all(whole):
        sys.exit("Steps or guidelines were lost, so the figures do not count.")


if __name__ == "__main__":
    main()
