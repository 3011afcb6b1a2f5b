"""Two replicas on PostgreSQL and Chroma, while one is killed and the database crashes. Loopback only.

python -m benchmarks.replicas [--steps 50000]

Every step goes to a replica drawn at random. Exits 1 if a property does not hold.
"""

import argparse
import asyncio
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from aiohttp import web

from surefoot.config import load_settings
from surefoot.embeddings.embedder import shared_embedder
from surefoot.guidelines import lifecycle
from surefoot.records import new_id
from surefoot.store import RunFilter, Store
from tests.replicas.servers import Chroma, Postgres, free_port

STEPS_A_RUN = 5
OUTAGE_SECONDS = 3
# Of the surviving replica, between half of the steps and all of them.
MAX_GROWTH = 0.05
OPENINGS = ("I want a refund for my last order", "What are your opening hours this week?")
FOLLOWING = (
    "The parcel arrived here broken in two",
    "Could you say that again more slowly?",
    "Which of the two colours is in stock?",
)


@dataclass
class Conversation:
    named: bool
    trimmed: bool
    calls: list = field(default_factory=list)  # the answered ones: id, run, arm, {place: text as sent on}

    @property
    def runs(self):
        return {run for _, run, _, _ in self.calls}

    def text_changed(self, within=None):
        first = {}
        return any(
            first.setdefault(place, text) != text
            for _, run, _, sent in self.calls
            if within in (None, run)
            for place, text in sent.items()
        )


class Replica:
    def __init__(self, folder, variables):
        self.folder, self.port, self.ready = folder, free_port(), False
        self.url = f"http://127.0.0.1:{self.port}"
        self._variables = variables
        folder.mkdir()

    def start(self):
        command = [sys.executable, "-m", "surefoot", "serve", "--port", str(self.port), "--data", "data"]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, env=self._variables, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    async def until_ready(self, session):
        while not self.ready:
            if self.process.poll() is not None:
                sys.exit((self.folder / "log").read_text())
            await asyncio.sleep(0.2)
            with suppress(aiohttp.ClientError):
                async with session.get(self.url + "/healthz") as reply:
                    self.ready = reply.ok

    def megabytes(self):
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])) / 1024


class Soak:
    def __init__(self, steps, replicas, session):
        self.steps, self.replicas, self.session = steps, replicas, session
        self.conversations, self.outcomes, self.seconds = [], {}, []
        self.counts, self.memory = Counter(), {}
        self._chance = random.Random(0)
        self._received = {}

    async def model(self, request):
        body = await request.json()
        self._received[body["user"]] = [message["content"] for message in body["messages"]]
        choice = {"index": 0, "message": _message("assistant", body["user"]), "finish_reason": "stop"}
        return web.json_response({"id": body["user"], "model": "m", "choices": [choice]})

    async def agent(self):
        while (number := len(self.conversations)) < self.steps // STEPS_A_RUN:
            talk = Conversation(named=number % 2 == 0, trimmed=number % 4 >= 2)
            self.conversations.append(talk)
            headers = {"x-surefoot-run": f"run-{number}"} if talk.named else {}
            turns = [_message("system", "Be brief.")]
            for step in range(STEPS_A_RUN):
                turns.append(_message("user", self._chance.choice(FOLLOWING if step else OPENINGS)))
                places = [0, *range(max(len(turns) - 3, 1) if talk.trimmed else 1, len(turns))]
                call, run, arm = await self._call([turns[place] for place in places], headers)
                talk.calls.append((call, run, arm, dict(zip(places, self._received.pop(call), strict=True))))
                turns.append(_message("assistant", call))
            await self._grade(run, self._chance.random() < 0.7)

    async def reach(self, share):
        while len(self.seconds) < share * self.steps:
            await asyncio.sleep(0.05)

    async def watch_memory(self):
        for tenth in range(1, 11):
            await self.reach(tenth / 10)
            self.memory[tenth] = self.replicas[0].megabytes()
            print(f"{len(self.seconds):,} steps, {self.memory[tenth]:.0f} MB", file=sys.stderr)

    async def _post(self, path, **request):
        """None where the replica is gone, as a load balancer would find."""
        replica = self._chance.choice([each for each in self.replicas if each.ready])
        try:
            async with self.session.post(replica.url + path, **request) as reply:
                await reply.read()
                return reply
        except aiohttp.ClientError:
            return None

    async def _call(self, messages, headers):
        while True:
            began, call = time.perf_counter(), new_id()
            body = {"model": "m", "messages": messages, "user": call}
            reply = await self._post("/v1/chat/completions", json=body, headers=headers)
            if reply is not None and reply.ok:
                self.seconds.append(time.perf_counter() - began)
                return call, reply.headers["x-surefoot-run"], reply.headers["x-surefoot-arm"]
            self.counts["cut" if reply is None else "refused"] += 1
            headers = headers | {"x-stainless-retry-count": "1"}  # as the official SDKs mark a retry

    async def _grade(self, run, passed):
        while not (
            (reply := await self._post(f"/api/runs/{run}/outcome", json={"passed": passed})) and reply.ok
        ):
            self.counts["outcomes sent again"] += 1
            await asyncio.sleep(0.5)
        self.outcomes[run] = passed


def _message(role, text):
    return {"role": role, "content": text}


async def disturb(soak, store, postgres, embedder):
    """Changes that would show a run that forgot its arm or its text, and the two faults."""

    def change(number):
        store.switch.set("ab", 0.3 if number % 2 else 0.7)
        guidelines = store.guidelines.all()
        for guideline in guidelines:
            guideline.text = f"{guideline.text.partition('.')[0]}. Edition {number}."
        lifecycle.save(store, embedder, *guidelines)

    victim = soak.replicas[1]
    for number in range(1, 20):
        await soak.reach(number / 20)
        # A run that begins in an outage is known to one replica only, so the switch rests around it.
        if number not in (14, 15):
            await asyncio.to_thread(change, number)
        if number == 5:
            victim.kill()
            victim.ready = False
            victim.start()
            returning = asyncio.create_task(victim.until_ready(soak.session))
        if number == 14:
            began = time.monotonic()
            soak.counts["replicas at the crash"] = sum(each.ready for each in soak.replicas)
            await asyncio.to_thread(postgres.crash)
            await asyncio.sleep(OUTAGE_SECONDS)
            await asyncio.to_thread(postgres.start)
            soak.counts["seconds without the database"] = round(time.monotonic() - began)
    await returning


async def drive(options, stack, store, postgres, variables, folder):
    embedder = shared_embedder(load_settings().embedder)
    lifecycle.save(
        store,
        embedder,
        lifecycle.by_hand("Check the order.", "I want a refund", agent="default", placement="system"),
        lifecycle.by_hand("Offer a voucher.", "my parcel arrived broken", agent="default", placement="step"),
    )
    store.switch.set("ab", 0.5)
    port = free_port()
    variables["SUREFOOT_UPSTREAM"] = f"http://127.0.0.1:{port}/v1"
    replicas = [Replica(folder / name, variables) for name in "ab"]
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        soak, model = Soak(options.steps, replicas, session), web.Application()
        model.router.add_post("/v1/chat/completions", soak.model)
        await (runner := web.AppRunner(model, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        for replica in replicas:
            replica.start()
            stack.callback(replica.kill)
        await asyncio.gather(*(replica.until_ready(session) for replica in replicas))
        began = time.monotonic()
        agents = [soak.agent() for _ in range(options.connections)]
        await asyncio.gather(*agents, soak.watch_memory(), disturb(soak, store, postgres, embedder))
        soak.counts["seconds"] = round(time.monotonic() - began)
        for replica in replicas:
            replica.process.terminate()
            await asyncio.to_thread(replica.process.wait)
        await runner.cleanup()
    return soak


def judge(soak, store):
    runs, stored = {}, Counter()
    for trajectory in store.trajectories(RunFilter()):
        runs[trajectory.run.id] = trajectory.run
        stored.update(step.request.params["user"] for step in trajectory.steps)
        soak.counts["steps with injected text"] += sum(bool(step.injections) for step in trajectory.steps)
    talks = soak.conversations
    calls = [call for talk in talks for call in talk.calls]
    degraded = {name for name, run in runs.items() if run.degraded}
    changed = [talk for talk in talks if talk.text_changed()]
    split = [talk for talk in talks if len(talk.runs) > 1]
    moved = {run for _, run, arm, _ in calls if run not in runs or runs[run].arm != arm}
    must_be_zero = {
        "calls answered with an error": soak.counts.pop("refused", 0),
        "acknowledged outcomes missing or wrong": sum(
            run not in runs or runs[run].passed is not passed for run, passed in soak.outcomes.items()
        ),
        "steps stored twice": sum(count > 1 for count in stored.values()),
        "answered steps missing": sum(call not in stored for call, *_ in calls),
        "runs that changed arm": len(moved),
        "runs whose text changed, not marked degraded": sum(
            talk.text_changed(run) for talk in talks for run in talk.runs - degraded
        ),
        "conversations changed or split with no run marked degraded": len(
            {id(talk) for talk in changed + split if not talk.runs & degraded}
        ),
    }
    growth = soak.memory[10] / soak.memory[5] - 1
    cuts = statistics.quantiles(soak.seconds, n=100)
    figures = {
        "steps answered": len(calls),
        "runs": len(runs),
        "outcomes acknowledged": len(soak.outcomes),
        "calls cut by the kill, and retried": soak.counts.pop("cut", 0),
        **soak.counts,
        **must_be_zero,
        "runs marked degraded": len(degraded),
        "conversations whose text changed": len(changed),
        "unnamed conversations split into several runs": len(split),
        "of those, with runs in both arms": sum(len({call[2] for call in talk.calls}) > 1 for talk in split),
        "seconds a call: median, p99, most": f"{cuts[49]:.2f}, {cuts[98]:.2f}, {max(soak.seconds):.2f}",
        "survivor's MB after each tenth": ", ".join(f"{size:.0f}" for size in soak.memory.values()),
        "its growth over the second half": f"{growth:.1%}",
    }
    for name, value in figures.items():
        print(f"{name}: {value}")
    return not any(must_be_zero.values()) and growth <= MAX_GROWTH and soak.counts["steps with injected text"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000, help="a multiple of 100")
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--max-seconds", type=float, default=1800, help="give up after this long")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("SUREFOOT_")]:
        del os.environ[name]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="surefoot-replicas-")))
        postgres, chroma = stack.enter_context(Postgres(fsync=True)), stack.enter_context(Chroma())
        store = Store.from_settings(load_settings(data=folder, store={"url": postgres.url}))
        stack.callback(store.close)
        variables = os.environ | {
            "SUREFOOT_STORE__URL": postgres.url,
            "SUREFOOT_CHROMA__URL": chroma.url,
            "SUREFOOT_PROBE__RATE": "0",
        }
        driving = drive(options, stack, store, postgres, variables, folder)
        held = judge(asyncio.run(asyncio.wait_for(driving, options.max_seconds)), store)
        if not held:
            print(*(log.read_text()[-4000:] for log in folder.glob("*/log")), sep="\n", file=sys.stderr)
    sys.exit(0 if held else 1)


if __name__ == "__main__":
    main()
