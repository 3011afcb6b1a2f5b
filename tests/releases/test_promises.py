"""Programs written against any release keep working, and its data opens whole."""

import json
import shutil
from pathlib import Path

import pytest

from tests.guidelines import test_primer as returns
from tests.releases.record import PROMPT, TABLE, TASKS, VIEWS, parsed
from tests.releases.surface import surface
from tests.scripted import Model, asker
from tests.upstream import calls, system, user


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def shown(release, data):
    """Unpacks the release's store as the data folder, and gives what the release printed for it."""
    shutil.unpack_archive(release / "store.zip", data)
    return json.loads((release / "shown.json").read_text())


def known_to(old, new):
    """`new` without the keys that later releases have added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: known_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [known_to(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_nothing_public_has_gone(release):
    assert set((release / "surface.txt").read_text().splitlines()) - surface() == set()


@pytest.mark.parametrize("view", ["runs", "guidelines"])
def test_its_store_opens_whole(shown, cli, view):
    assert known_to(shown[view], parsed(view, cli(*VIEWS[view]).out)) == shown[view]


def test_its_runs_count_the_same(shown, cli):
    def counts(report):
        keys = "tasks", "runs", "errored", "ungraded", "triage"
        return {name: [arm[key] for key in keys] for name, arm in report["arms"].items()}

    assert counts(cli(*VIEWS["report"]).json) == counts(shown["report"])


def test_a_run_under_way_keeps_its_arm_and_text(shown, sf):
    model = Model()
    result = {"role": "tool", "tool_call_id": "call_1", "content": "in transit"}
    with sf.run(id="under-way") as run:
        asker(sf, model)(PROMPT, user("Where is my parcel?"), calls("track", order=7), result)
    assert run.arm == "guided"
    assert "Look the order up first." in model.seen[0][0]["content"]


def test_an_unnamed_task_keeps_its_name(shown, sf, recorded):
    asker(sf, Model())(PROMPT, user("Where is my parcel?"))
    [then] = [run["task"] for run in shown["runs"] if run["id"] == "under-way"]
    old = {run["id"] for run in shown["runs"]}
    assert [each.run.task for each in recorded(sf) if each.run.id not in old] == [then]


def test_its_primer_still_meets_its_prompt(shown, sf):
    [primer] = [each for each in shown["guidelines"] if each["form"] == "primer"]
    model = Model()
    with sf.run(agent="returns", arm="guided"):
        asker(sf, model)(system(returns.PROMPT), user(returns.RUNS[0][0][0]))
    assert primer["text"] in model.seen[0][0]["content"]


def test_finished_work_is_not_done_again(shown, sf, cli, recorded):
    Path("table.csv").write_text(TABLE)
    assert cli("import", "table.csv").code == 0
    sf.evaluate(TASKS, str, k=2, experiment="finished")
    assert len(recorded(sf)) == len(shown["runs"])


def test_its_spool_is_delivered(release, shown, data, cli):
    shutil.unpack_archive(release / "spool.zip", data)
    assert json.loads(cli("export", "spooled").out)["outcome"]["passed"] is True


def test_its_exports_import(release, cli):
    shown = json.loads((release / "shown.json").read_text())
    Path("runs.jsonl").write_text("".join(f"{json.dumps(run)}\n" for run in shown["runs"]))
    assert cli("import", "runs.jsonl").code == 0
    assert cli("guidelines", "import", release / "guidelines.yaml").code == 0
    assert {run["id"] for run in parsed("runs", cli("export").out)} == {run["id"] for run in shown["runs"]}
    assert {each["text"] for each in cli(*VIEWS["guidelines"]).json} == {
        each["text"] for each in shown["guidelines"]
    }
