"""Record an async, streaming agent that was written with no thought of Surefoot, and grade it afterwards.

OPENAI_API_KEY=... python examples/instrument_agent.py [MODEL]
"""

import asyncio
import sys

from litellm import acompletion

import surefoot

MODEL = sys.argv[1] if len(sys.argv) > 1 else "gpt-4o-mini"
CAPITALS = {"Australia": "Canberra", "Peru": "Lima"}


async def capital_of(country):
    question = {"role": "user", "content": f"What is the capital of {country}?"}
    stream = await acompletion(model=MODEL, messages=[question], stream=True)
    return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])


async def attempt(sf, country):
    async with sf.run(task=country) as run:
        return run.id, country, await capital_of(country)


async def main(sf):
    return await asyncio.gather(*(attempt(sf, country) for country in CAPITALS))


with surefoot.Surefoot() as sf:
    sf.instrument()
    # Any process can report an outcome at any time, given the run's id.
    for run_id, country, answer in asyncio.run(main(sf)):
        sf.outcome(run_id, passed=CAPITALS[country] in answer)
        print(run_id, answer)
