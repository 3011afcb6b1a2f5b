"""How the dashboard's pages grow from 10,000 runs to 100,000, and what browsing costs proxied calls.

python benchmarks/dashboard.py [FOLDER]     # a folder keeps the stores for the next time
"""

import asyncio
import itertools
import os
import random
import re
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from aiohttp import ClientSession, web

from surefoot.records import Guideline, Outcome, Probe, Request, Response, Run, Situation, Step
from surefoot.store import Matched, Store
from surefoot.store.database import chunks

SIZES = (10_000, 100_000)
PAGES = (
    *("", "tasks", "tasks?pile=flaky&page=5", "tasks?q=task-1", "task?name=task-1", "run?id=00000011"),
    *("decisions", "guidelines", "guideline?id=g0"),
)
VIEWS = 21
ROUNDS = 4
ROUND_SECONDS = 4
REPLY = {
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}]
}


def records(size):
    """Ten runs a task over 30 days, with a tenth of the steps probed and a fifth of the runs matched."""
    draw = random.Random(0)
    right, wrong = ({"role": "assistant", "content": text} for text in ("Refund.", "Exchange."))
    for number in range(size):
        task, at = number // 10, 1_750_000_000 + 30 * 86_400 * number / size
        passed = draw.random() < (1, 0.5, 0.9, 0)[task % 7 % 4]
        arm = ("control", "guided")[number % 2]
        run = Run(f"{number:08}", f"task-{task}", arm, share=0.5, started_at=at, outcome=Outcome(passed))
        request = Request("chat", "model", messages=[{"role": "user", "content": f"Help with order {task}."}])
        probe = (
            Probe([right] * 3 + [wrong] * 2, [[0, 1, 2], [3, 4]], 0.6, "split") if number % 10 == 1 else None
        )
        yield run
        yield Step(
            run.id, request, Response(replies=[right if passed else wrong]), started_at=at, probe=probe
        )
        if task % 5 == 0:
            yield Matched(f"g{task // 5 % 20}", run.id, 1)


def make(folder, size):
    if not folder.exists():
        store = Store(folder)
        # Retired, so that the proxied calls need no embedder.
        store.guidelines.save(
            *(Guideline("Check it.", [Situation("A refund")], f"g{n}", status="retired") for n in range(20))
        )
        for batch in chunks(records(size), 4000):
            store.save(batch)
        store.close()
    return folder


@asynccontextmanager
async def serving(folder, upstream):
    command = ["-m", "surefoot", "serve", "--port", "0", "--data", str(folder), "--upstream", upstream]
    environment = os.environ | {"SUREFOOT_PROBE__RATE": "0"}
    process = await asyncio.create_subprocess_exec(
        sys.executable, *command, stderr=asyncio.subprocess.PIPE, env=environment
    )
    try:
        url = re.search(r"http://\S+", (await process.stderr.readline()).decode())[0]
        async with ClientSession(url, raise_for_status=True) as client:
            yield client
    finally:
        process.terminate()
        await process.communicate()


async def timed(request):
    began = time.perf_counter()
    async with request as reply:
        await reply.read()
    return 1000 * (time.perf_counter() - began)


async def time_pages(clients):
    print(f"| page | first view of {SIZES[1]:,} | warm, {SIZES[0]:,} | warm, {SIZES[1]:,} | ratio |")
    print("|---|---|---|---|---|")
    for page in PAGES:
        # The two sizes take turns, so that other load falls on both alike.
        first, *warm = [[await timed(each.get(f"/{page}")) for each in clients] for _ in range(1 + VIEWS)]
        small, large = map(statistics.median, zip(*warm, strict=True))
        print(f"| `/{page}` | {first[1]:,.0f} ms | {small:.1f} ms | {large:.1f} ms | {large / small:.2f} |")


async def time_calls(client):
    """The calls change the store, so browsing keeps the figures being rebuilt."""

    async def browse(views):
        for page in itertools.cycle(PAGES):
            views.append(await timed(client.get(f"/{page}")))
            await asyncio.sleep(0.1)

    calls, views, numbers = {"alone": [], "while browsing": []}, [], itertools.count()
    # Quiet rounds come first and last: a rebuild outlasts the view that began it.
    for phase in ["alone"] * (ROUNDS // 2) + ["while browsing"] * ROUNDS + [None] + ["alone"] * (ROUNDS // 2):
        browsing = asyncio.create_task(browse(views) if phase == "while browsing" else asyncio.sleep(0))
        end = time.monotonic() + ROUND_SECONDS
        while time.monotonic() < end:
            body = {"model": "model", "messages": [{"role": "user", "content": f"Call {next(numbers)}"}]}
            calls.get(phase, []).append(await timed(client.post("/v1/chat/completions", json=body)))
            await asyncio.sleep(0.02)
        browsing.cancel()
    print("\n| requests | count | median | 99th percentile | slowest |\n|---|---|---|---|---|")
    rows = {f"proxied calls {phase}": times for phase, times in calls.items()} | {"pages meanwhile": views}
    for name, times in rows.items():
        figures = (
            statistics.median(times),
            statistics.quantiles(times, n=100, method="inclusive")[-1],
            max(times),
        )
        print(f"| {name} | {len(times)} | " + " | ".join(f"{each:.1f} ms" for each in figures) + " |")


async def main(folders):
    async def answer(request):
        return web.json_response(REPLY)

    model = web.Application()
    model.router.add_post("/v1/chat/completions", answer)
    runner = web.AppRunner(model)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    async with AsyncExitStack() as running:
        running.push_async_callback(runner.cleanup)
        upstream = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        clients = [await running.enter_async_context(serving(folder, upstream)) for folder in folders]
        await time_pages(clients)
        await time_calls(clients[-1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(sys.argv[1] if len(sys.argv) > 1 else scratch)
        made = [make(kept / f"runs-{size}", size) for size in SIZES]
        # The proxied calls add runs, so they go to copies.
        asyncio.run(main([shutil.copytree(each, Path(scratch, f"{each.name}-copy")) for each in made]))
