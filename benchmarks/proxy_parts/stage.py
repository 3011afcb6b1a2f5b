"""Starts every server in a process of its own."""

import asyncio
import os
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import aiohttp
import orjson

from proxy_parts.traffic import SITUATIONS
from surefoot.config import load_settings
from surefoot.embeddings.embedder import shared_embedder
from surefoot.guidelines import lifecycle
from surefoot.store import Store

KEY = "sk-" + secrets.token_hex(32)  # LiteLLM's proxy does not start without one
EVERY_STEP = "every-step"  # an agent whose guidelines are matched against each of its steps

_PRIVATE = [r"[\w.+-]+@[\w-]+\.[\w.]+", r"\b(?:\d[ -]?){13,16}\b"]  # email addresses and card numbers


class Target(NamedTuple):
    url: str
    ready: str
    process: subprocess.Popen
    log: Path


def start_all(stack, folder, litellm, replies):
    def start(name, command, ready="/", **variables):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        log = folder / f"{name}.log"
        clean = {name: value for name, value in os.environ.items() if not name.startswith("SUREFOOT_")}
        offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_OFFLINE_MODE": "true"}
        process = subprocess.Popen(
            [str(port if part == "PORT" else part) for part in command],
            cwd=folder,
            env=clean | offline | variables,
            stdout=stack.enter_context(log.open("w")),
            stderr=subprocess.STDOUT,
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        targets[name] = Target(f"http://127.0.0.1:{port}", ready, process, log)
        return targets[name].url + "/v1"

    targets, servers = {}, [sys.executable, Path(__file__).absolute().with_name("servers.py")]
    (folder / "replies.json").write_bytes(orjson.dumps(replies))
    upstream = start("direct", [*servers, "upstream", "PORT", "replies.json"])
    start("bare", [*servers, "relay", "PORT", upstream])

    entry = {"model": "openai/gpt-4o", "api_base": upstream, "api_key": "none"}
    config = {"model_list": [{"model_name": "gpt-4o", "litellm_params": entry}]}
    (folder / "litellm.yaml").write_bytes(orjson.dumps(config))
    options = ["--config", "litellm.yaml", "--host", "127.0.0.1", "--port", "PORT"]
    quiet = {"LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    if litellm:
        start(
            "litellm", [litellm.absolute(), *options], "/health/liveliness", LITELLM_MASTER_KEY=KEY, **quiet
        )

    # The budget is lifted, since probes that had stopped would flatter the later figures.
    unlimited = {"SUREFOOT_PROBE__DAILY_CALLS": "1000000000", "SUREFOOT_PROBE__DAILY_COST": "1e9"}
    serve = [sys.executable, "-m", "surefoot", "serve", "--port", "PORT", "--data"]
    start("relay", [*serve, _stocked(folder / "relay"), "--upstream", upstream], "/healthz", **unlimited)
    models = orjson.dumps([{"name": "gpt-4o", "model": "openai/gpt-4o", "api_base": upstream}]).decode()
    listed = {"SUREFOOT_MODELS": models, "OPENAI_API_KEY": "none"}
    start("listed", [*serve, _stocked(folder / "listed")], "/healthz", **listed, **unlimited)
    redact = {"SUREFOOT_REDACT__PATTERNS": orjson.dumps(_PRIVATE).decode()}
    start(
        "redacting", [*serve, folder / "redacting", "--upstream", upstream], "/healthz", **redact, **unlimited
    )
    return targets


def _stocked(data):
    """A store with 1,000 guidelines as `guidelines add` makes them, and as many for EVERY_STEP."""
    guidelines = [
        lifecycle.by_hand(
            f"Check rule {number} of the policy before acting.", when, agent=agent, placement=where
        )
        for agent, where in (("default", "system"), (EVERY_STEP, "step"))
        for number, when in enumerate(SITUATIONS)
    ]
    store = Store(data)
    lifecycle.save(store, shared_embedder(load_settings().embedder), *guidelines)
    store.close()
    return data


async def until_ready(session, target):
    deadline = time.monotonic() + 600
    while target.process.poll() is None and time.monotonic() < deadline:
        try:
            async with session.get(target.url + target.ready) as reply:
                if reply.status != 503:
                    return
        except aiohttp.ClientError:
            pass
        await asyncio.sleep(0.2)
    sys.exit(f"{target.log.stem} did not start:\n{target.log.read_text()[-3000:]}")
