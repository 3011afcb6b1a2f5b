"""Do what a coding agent does with `surefoot mcp`: get a task's guidelines, and report how it went.

python examples/mcp_client.py
"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

# A client passes on few variables unless it is told to, and SUREFOOT_DATA may be one that matters.
SERVER = StdioServerParameters(command=sys.executable, args=["-m", "surefoot", "mcp"], env=dict(os.environ))


async def main():
    async with Client(SERVER) as client:
        begun = await client.call_tool("get_guidelines", {"task": "Add a column to the orders table."})
        given = begun.structured_content
        print(given["text"] or given["note"] or "No guideline applies.")
        await client.call_tool("report_outcome", {"run": given["run"], "passed": True})
        report = await client.call_tool("get_report", {"k": 1})
        for name, arm in report.structured_content["arms"].items():
            print(f"{name}: {arm['passed']} of {arm['runs']} passed")


asyncio.run(main())
