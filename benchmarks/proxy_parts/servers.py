"""An upstream that answers at once, and a relay that does nothing else: `servers.py ROLE PORT TARGET`."""

import itertools
import sys
from pathlib import Path

import aiohttp
import orjson
import uvloop
from aiohttp import web

USAGE = {"prompt_tokens": 3500, "completion_tokens": 20, "total_tokens": 3520}
HEAD = {"created": 1, "model": "gpt-4o"}


def upstream(replies_file):
    """A request's `user` field, which every proxy passes on, names the reply to give."""
    replies, numbers = orjson.loads(Path(replies_file).read_bytes()), itertools.count()

    async def answer(request):
        body = orjson.loads(await request.read())
        message, head = replies[body["user"]], HEAD | {"id": f"chatcmpl-{next(numbers)}"}
        reason = "tool_calls" if message.get("tool_calls") else "stop"
        if not body.get("stream"):
            choices = [
                {"index": i, "message": message, "finish_reason": reason} for i in range(body.get("n", 1))
            ]
            reply = head | {"object": "chat.completion", "choices": choices, "usage": USAGE}
            return web.Response(body=orjson.dumps(reply), content_type="application/json")
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        calls = [{"index": 0, **call} for call in message.get("tool_calls", ())]
        for delta, end in ((message | {"tool_calls": calls}, None), ({}, reason)):
            choices = [{"index": 0, "delta": delta, "finish_reason": end}]
            chunk = head | {"object": "chat.completion.chunk", "choices": choices}
            await response.write(b"data: %b\n\n" % orjson.dumps(chunk))
        await response.write(b"data: [DONE]\n\n")
        return response

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    return app


def relay(base):
    async def pool(app):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            sessions.append(session)
            yield

    async def forward(request):
        async with sessions[0].post(base + "/chat/completions", data=await request.read()) as reply:
            if reply.content_length is not None:
                return web.Response(body=await reply.read(), content_type=reply.content_type)
            response = web.StreamResponse(headers={"content-type": reply.content_type})
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response

    sessions, app = [], web.Application()
    app.cleanup_ctx.append(pool)
    app.router.add_post("/v1/chat/completions", forward)
    return app


if __name__ == "__main__":
    role, port, target = sys.argv[1:]
    app = {"upstream": upstream, "relay": relay}[role](target)
    web.run_app(
        app, host="127.0.0.1", port=int(port), access_log=None, print=None, loop=uvloop.new_event_loop()
    )
