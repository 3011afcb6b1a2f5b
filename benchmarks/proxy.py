"""What Surefoot's proxy adds to a call, beside LiteLLM's proxy and a bare relay. See docs/performance.md."""

import argparse
import asyncio
import gc
import os
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

import aiohttp
import uvloop
from proxy_parts import stage, traffic

from surefoot.store import RunFilter, Store

CONNECTIONS = 32
COLUMNS = {"bare": "bare relay", "litellm": "LiteLLM proxy", "relay": "Surefoot, relay"}
COLUMNS["listed"] = "Surefoot, via LiteLLM"
# Runs in the throughput test: enough to keep each server busy for a few seconds.
LOAD = {"bare": 192, "litellm": 32, "relay": 192, "listed": 32}


class Bench:
    def __init__(self, session, targets):
        self.session = session
        self.targets = targets
        self.sent = Counter()
        self.seed = 0

    def fresh_runs(self, count, **options):
        self.seed += 1
        return traffic.agent_runs(count, self.seed, **options)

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

    async def added(self, runs, average, *, skip=0, headers=None):
        """Milliseconds over a direct call. The servers take turns by run, so that all meet the same noise."""
        seconds = defaultdict(list)
        for run in runs:
            for name in self.targets:
                seconds[name] += [await self.call(name, body, headers) for body in run][skip:]
                await asyncio.sleep(0.005)
        return {name: 1000 * (average(seconds[name]) - average(seconds["direct"])) for name in COLUMNS}

    async def throughput(self):
        return {name: await self.rate(name, self.fresh_runs(count)) for name, count in LOAD.items()}

    async def rate(self, name, runs):
        async def work():
            for run in waiting:
                for body in run[1:]:
                    await self.call(name, body)

        for run in runs:
            await self.call(name, run[0])
        waiting, began = iter(runs), time.perf_counter()
        await asyncio.gather(*(work() for _ in range(CONNECTIONS)))
        if name in ("relay", "listed"):  # reading a run waits for the writer, so its backlog is timed too
            await (await self.session.get(self.targets[name].url + "/api/runs/none")).read()
        return len(runs) * traffic.STEPS / (time.perf_counter() - began)


async def measure(targets, airline):
    headers = {"content-type": "application/json", "authorization": f"Bearer {stage.KEY}"}
    async with aiohttp.ClientSession(headers=headers) as session:
        for target in targets.values():
            await stage.until_ready(session, target)
        bench, median, mean = Bench(session, targets), statistics.median, statistics.fmean
        for options in ({}, {"stream": True}):
            await bench.added(bench.fresh_runs(1, **options), median)
        gc.disable()
        print(f"| | {' | '.join(COLUMNS.values())} | relay ÷ LiteLLM proxy | target |")
        print("|---|" + "--:|" * (len(COLUMNS) + 1) + "---|")
        figures = await bench.added(bench.fresh_runs(12), median, skip=1)
        print_row("Step of a guided run, median added ms", figures, at_most=1 / 8)
        figures = await bench.throughput()
        print_row(f"The same, requests a second on {CONNECTIONS} connections", figures, at_least=10)
        figures = await bench.added(bench.fresh_runs(5, stream=True), median, skip=1)
        print_row("The same streamed, median added ms to the first byte", figures)
        lone = [run[6:11][::-1] for run in bench.fresh_runs(16)]  # backwards, so that none continues another
        figures = await bench.added(lone, median, headers={"x-surefoot-arm": "control"})
        print_row("Control run first seen midway, median added ms", figures, at_most=1 / 8)
        if airline:
            print_row(
                f"{len(airline)} airline runs, mean added ms", await bench.added(airline, mean), at_most=0.5
            )
            some = airline[::10]
            figures = await bench.added(some, mean, headers={"x-surefoot-agent": stage.EVERY_STEP})
            print_row(f"{len(some)} of them, retrieving at every step", figures)
        return bench.sent


def print_row(title, figures, *, at_most=None, at_least=None):
    cells = [f"{value:,.0f}" if value > 100 else f"{value:.2f}" for value in figures.values()]
    ratio, verdict = figures["relay"] / figures["litellm"], ""
    if at_most:
        verdict = f"≤ {at_most:g}: {'met' if ratio <= at_most else 'missed'}"
    elif at_least:
        verdict = f"≥ {at_least:g}: {'met' if ratio >= at_least else 'missed'}"
    print(f"| {title} | {' | '.join(cells)} | {ratio:.3g} | {verdict} |", flush=True)


def print_recorded(targets, folder, sent):
    for name in ("relay", "listed"):
        targets[name].process.terminate()
        targets[name].process.wait()
        runs = Store(folder / name).summaries.of(RunFilter())
        steps, probed = sum(run.steps or 0 for run in runs), sum(run.probed for run in runs)
        print(f"{COLUMNS[name]}: {steps:,} of {sent[name]:,} steps in {len(runs):,} runs, {probed:,} probed.")
        if steps != sent[name]:
            sys.exit("Steps were lost, so the figures do not count.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", type=Path, required=True, help="`litellm` command with the proxy extra")
    parser.add_argument("--airline", type=Path, help="tau-bench's gpt-4o-airline.json")
    parser.add_argument("--airline-runs", type=int, default=50, help="how many; 50 is one for each task")
    options = parser.parse_args()
    airline, replies = traffic.airline_runs(options.airline) if options.airline else ([], {})
    began, load = time.monotonic(), os.getloadavg()[0]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        targets = stage.start_all(stack, folder, options.litellm.absolute(), traffic.REPLIES | replies)
        sent = uvloop.run(measure(targets, airline[: options.airline_runs]))
        print()
        print_recorded(targets, folder, sent)
    size = statistics.fmean(map(len, traffic.agent_runs(1, 0)[0][1:])) / 1000
    print(
        f"{size:.1f} kB a request; {os.cpu_count()} cores, load {load:.1f}; {time.monotonic() - began:.0f} s."
    )


if __name__ == "__main__":
    main()
