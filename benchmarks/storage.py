"""What imported runs take on disk, and how an import's memory and time grow with its file.

python benchmarks/storage.py [AIRLINE_FILE]     # tau-bench's historical_trajectories/gpt-4o-airline.json

Exits 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

MAX_AIRLINE_MB = 5
MAX_MEMORY_RATIO = 1.25
GROWTH = 10


def row(number):
    return {"task": f"task-{number // 5}", "passed": number % 3 > 0, "seconds": number % 97}


def conversation(number, turns=4):
    messages = [{"role": "system", "content": "Follow the policy. " * 100}]
    for turn in range(turns):
        messages.append({"role": "user", "content": f"Question {turn} about order {number}. " * 10})
        messages.append({"role": "assistant", "content": f"Answer {turn} about order {number}. " * 10})
    return {**row(number), "messages": messages}


def span(number):
    *sent, received = conversation(number)["messages"]
    attributes = {
        "gen_ai.request.model": "model",
        "gen_ai.input.messages": json.dumps(sent),
        "gen_ai.output.messages": json.dumps([received]),
    }
    ids = {"trace_id": f"{number // 4 + 1:032x}", "span_id": f"{number + 1:016x}"}
    return {**ids, "start_time": 1_700_000_000 + number, "attributes": attributes}


def run_import(file, data):
    """Seconds of processor time, and the peak memory in MB, of one whole command."""
    command = [sys.executable, "-m", "surefoot", "import", str(file), "--data", str(data)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Importing {file} failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, peak / 1e6


def measure(folder, name, records):
    file = folder / f"{name}.jsonl"
    with file.open("w") as lines:
        lines.writelines(json.dumps(record) + "\n" for record in records)
    seconds, memory = run_import(file, folder / name)
    print(f"{name:24}{file.stat().st_size / 1e6:7.1f} MB file{seconds:7.1f} s{memory:7.0f} MB of memory")
    return memory


def main():
    met = True
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if len(sys.argv) > 1:
            run_import(sys.argv[1], folder / "airline")
            size = sum(file.stat().st_size for file in (folder / "airline").iterdir()) / 1e6
            print(f"The airline runs take {size:.1f} MB on disk (target: at most {MAX_AIRLINE_MB}).")
            met = size <= MAX_AIRLINE_MB
        for make, count in ((row, 20_000), (conversation, 2_000), (span, 2_000)):
            small, large = (
                measure(folder, f"{size} {make.__name__}s", map(make, range(size)))
                for size in (count, count * GROWTH)
            )
            print(f"  memory grew {large / small:.2f} times (target: at most {MAX_MEMORY_RATIO})")
            met &= large / small <= MAX_MEMORY_RATIO
        for turns in (200, 200 * GROWTH):
            measure(folder, f"one run of {turns} steps", [conversation(0, turns)])
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
