"""Many calls at once, through `surefoot serve`."""

import asyncio
import re
import socket
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import aiohttp
import pytest
from aiohttp import web

from tests.upstream import says, user

pytestmark = [pytest.mark.sqlite, pytest.mark.slow]
REPLY = {"choices": [{"index": 0, "message": says("ok"), "finish_reason": "stop"}]}


@pytest.fixture
def burst(start):
    """Sends texts all at once. The upstream answers none until `together` of them have reached it."""

    async def send(url, listening, texts, together, idle):
        seen, gathered = [], asyncio.Event()

        async def answer(request):
            seen.append(await request.text())
            if len(seen) >= together:
                gathered.set()
            await gathered.wait()
            return web.json_response(REPLY)

        async def call(text):
            async with session.post(url, json={"model": "m", "messages": [user(text)]}) as reply:
                await reply.read()
                return reply.status

        async with AsyncExitStack() as stack:
            runner = web.ServerRunner(web.Server(answer), shutdown_timeout=1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.SockSite(runner, listening, backlog=1024).start()
            for _ in range(idle):
                stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port)))
            session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
            await stack.enter_async_context(session)
            return await asyncio.wait_for(asyncio.gather(*map(call, texts)), 120), seen

    def run(texts, *, files=(1024, 1024), together=1, idle=0):
        with socket.create_server(("127.0.0.1", 0)) as listening:
            upstream = f"http://127.0.0.1:{listening.getsockname()[1]}/v1"
            process = start(f"""
                import resource
                from surefoot.cli import main
                resource.setrlimit(resource.RLIMIT_NOFILE, {files})
                sys.argv[1:] = ["serve", "--port", "0", "--upstream", {upstream!r}]
                main()
            """)
            url = re.search(r"http://\S+", process.stderr.readline())[0] + "/v1/chat/completions"
            statuses, seen = asyncio.run(send(url, listening, texts, together, idle))
        process.terminate()
        assert statuses == [200] * len(texts)
        return seen, process.communicate(timeout=120)[1]

    return run


@pytest.fixture
def no_embedder(monkeypatch):
    monkeypatch.setenv("SUREFOOT_EMBEDDER", "litellm:unused")


def test_the_soft_limit_on_open_files_is_raised(burst, no_embedder):
    _, log = burst([str(number) for number in range(150)], files=(200, 1024), together=150)
    assert "open_files" not in log


def test_calls_past_the_hard_limit_wait_their_turn_even_behind_idle_connections(burst, no_embedder, recorded):
    _, log = burst([str(number) for number in range(300)], files=(200, 200), together=30, idle=40)
    assert "open_files" in log
    assert "failures" not in log
    assert [len(each.steps) for each in recorded()] == [1] * 300


def test_a_burst_of_new_runs_all_get_their_guideline(burst, add_guideline, recorded):
    add_guideline("Check the purchase date first.", "The customer wants a refund for an order")
    story = "The kettle that I ordered arrived with a cracked lid, and I would like my money back. " * 6
    seen, _ = burst([f"Order {number}. {story}" for number in range(200)])
    assert sum("purchase date" in body for body in seen) == 200
    assert [each.run.degraded for each in recorded()] == [False] * 200
