"""The benchmark's tasks, and its arms on a scripted model."""

import itertools
import re

import pytest

from benchmarks.workbench import figures
from benchmarks.workbench.__main__ import report
from benchmarks.workbench.study import ARMS, Study
from benchmarks.workbench.tasks import tasks
from tests.upstream import calls


@pytest.fixture
def workbench(samples):
    return samples / "workbench"


def test_no_task_or_answer_of_a_template_is_on_two_sides(workbench):
    split = {name: tasks(workbench, name) for name in ("learning", "tuning", "test")}
    keys = [(task.name.rpartition("-")[0], task.goal) for part in split.values() for task in part]
    assert len(set(keys)) == len(keys) == 98
    assert [task.sibling for task in split["test"]].count(True) == 30 == len(split["test"]) - 30
    learned = {task.name.rpartition("-")[0] for task in split["learning"]}
    assert all((task.name.rpartition("-")[0] in learned) == task.sibling for task in split["test"])


def test_tasks_that_ended_early_count_by_their_first_run(workbench):
    first, second = chosen = tasks(workbench, "tuning")[:2]
    runs = {first.name: [{"passed": True}] * 5, second.name: [{"passed": True}, {"passed": False}]}
    assert figures.all_pass(runs, chosen).tolist() == [1, 0]
    assert figures.a_run(runs, "passed", chosen).tolist() == [1, 1]


@pytest.mark.slow
def test_every_arm_runs_through_the_proxy_and_resumes(workbench, upstream, tmp_path, monkeypatch):
    def script(body):
        said = str(body["messages"][1:])
        if "tools" not in body:
            return "Be careful."
        if found := re.search(r'"customer_id": "(\d{8})"', said):
            return calls("delete_customer", customer_id=found[1])
        if "search_customers" in said:
            return calls("search_customers", customer_name=re.search(r"Delete (\w+ \w+)", said)[1])
        return calls("delete_customer", customer_id="C-1")

    upstream.script = script
    deleting = [task for task in tasks(workbench, "tuning") if task.name.startswith("crm-1")]
    monkeypatch.setattr("benchmarks.workbench.study.tasks", lambda *_: deleting[:1])
    chosen = [deleting[1], next(task for task in tasks(workbench, "tuning") if task.sibling)]
    monkeypatch.setitem(chosen[1].__dict__, "request", deleting[0].request)

    def run():
        study = Study(tmp_path / "study", workbench, "scripted", upstream.url, 2)
        return "\n".join(report(study, chosen, "tuning", list(ARMS), ["vote"]))

    shown, sent = run(), len(upstream.requests)
    assert re.search(r"\| temperature 0 \| 0\.00 .* 5\.00 \| 0\.00 \|", shown)
    assert re.search(r"\| steadying alone \| 0\.50 .* 3\.00 \| 1\.00 \|", shown)
    assert re.search(r"\| guidelines and steadying \| 0\.50 .* 2\.00 \| 0\.00 \|", shown)
    assert (run(), len(upstream.requests)) == (shown, sent)


@pytest.mark.slow
def test_same_hat_and_real_reruns_agree_on_which_tasks_keep_their_path(workbench, upstream, tmp_path):
    steady, wavering = tasks(workbench, "learning")[:2]
    ids = itertools.count()
    upstream.script = lambda body: calls(
        "delete_customer",
        customer_id=str(next(ids) if body["messages"][1]["content"] == wavering.request else 0),
    )
    study = Study(tmp_path / "study", workbench, "scripted", upstream.url, 2)
    estimated, retraced = study.same([steady, wavering], 5)
    assert (estimated["estimate"], retraced) == (0.5, [True, False])
    assert "From real reruns: 1 of 2" in figures.same_in_words(estimated, retraced)
