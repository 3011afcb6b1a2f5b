import pytest

from surefoot.records import Usage
from tests.formats import logs
from tests.formats.logs import CONVERSATION, INSPECT_HEADER, TOOL, eval_archive, imported, load, said

LOGS = {"log.json": logs.inspect_log(), "log.eval": eval_archive(), "zstd.eval": eval_archive(zstd=True)}


@pytest.mark.parametrize("name", LOGS)
def test_epochs_are_runs_and_the_solvers_calls_are_steps(store, name):
    first, second = imported(store, name, LOGS[name], tag_columns=("level",))
    assert [(each.run.task, each.run.passed) for each in (first, second)] == [
        ("shop/7", True),
        ("shop/7", False),
    ]
    assert (first.run.answer, first.run.model, first.run.tags) == ("refunded", "acme/small", ("level=hard",))
    assert [said(step) for step in first.steps] == [CONVERSATION[:3], CONVERSATION]
    step = first.steps[0]
    assert (step.request.tools, step.request.params) == (
        [TOOL],
        {"max_tokens": 64, "tool_choice": "required"},
    )
    assert (step.response.usage, step.seconds) == (Usage(30, 5, 20), 0.5)


def test_one_log_in_three_forms_is_imported_once(store):
    assert [load(store, name, content).added for name, content in LOGS.items()] == [2, 0, 0]


def test_pooled_messages_are_looked_up(store):
    sample = logs.inspect_sample()
    sample["events_data"] = {"messages": sample["messages"]}
    sample["events"][1] |= {"input": [], "input_refs": [[0, 1], [1, 4]]}
    assert said(imported(store, "log.json", logs.inspect_log(sample))[0].steps[1]) == CONVERSATION


def test_a_sample_without_events_is_read_from_its_messages(store):
    [trajectory] = imported(store, "log.json", logs.inspect_log({**logs.inspect_sample(), "events": []}))
    assert [said(step) for step in trajectory.steps] == [CONVERSATION[:3], CONVERSATION]


@pytest.mark.parametrize(
    ("value", "passed"),
    [("P", False), ("N", False), (1, True), (0.99, False), ("yes", True), (float("nan"), None)],
)
def test_only_a_full_score_passes(store, value, passed):
    assert (
        imported(store, "log.json", logs.inspect_log(logs.inspect_sample(1, value)))[0].run.passed is passed
    )


def test_a_scale_needs_a_threshold_and_another_score_can_be_chosen(store):
    log = logs.inspect_log(logs.inspect_sample(1, {"stars": 4, "polite": "I"}))
    assert "--min-score" in load(store, "log.json", log).error
    outcome = imported(store, "log.json", min_score=4)[0].run.outcome
    assert (outcome.passed, outcome.metrics) == (True, {"match.polite": 0})
    assert imported(store, "log.json", columns={"passed": "match.polite"})[0].run.passed is False


def test_a_crash_counts_only_if_it_was_scored_as_in_inspects_metrics(store):
    crash = {"error": {"message": "RuntimeError('sandbox')"}}
    samples = [logs.inspect_sample(1) | crash | {"scores": {}}, logs.inspect_sample(2) | crash]
    [note] = load(store, "log.json", logs.inspect_log(*samples)).notes
    assert "1 sample ended in an error" in note
    assert [each.run.passed for each in logs.stored(store)] == [None, True]


def test_without_events_examples_are_no_steps_and_tokens_are_kept(store):
    messages = [logs.ASK, logs.DONE | {"source": "input"}, logs.ASK, logs.DONE | {"source": "generate"}]
    used = {logs.INSPECT_HEADER["eval"]["model"]: {"total_tokens": 35}, "grader": {"total_tokens": 9}}
    sample = logs.inspect_sample() | {"events": [], "messages": messages, "model_usage": used}
    [trajectory] = imported(store, "log.json", logs.inspect_log(sample))
    assert (len(trajectory.steps), trajectory.run.tokens) == (1, 35)


def test_an_unfinished_log_says_so(store):
    members = {
        "_journal/start.json": {"eval": INSPECT_HEADER["eval"]},
        "samples/1.json": logs.inspect_sample(),
    }
    result = load(store, "log.eval", eval_archive(members))
    assert (result.added, "may lack samples" in result.notes[0]) == (1, True)


@pytest.mark.parametrize("zstd", [False, True])
@pytest.mark.parametrize(("stated_size", "cause"), [(2**31, "times its size"), (100, "cannot be unpacked")])
def test_an_archive_cannot_unpack_past_its_limits(store, zstd, stated_size, cause):
    members = {"header.json": INSPECT_HEADER, "samples/1.json": b" " * 1_000_000}
    assert cause in load(store, "log.eval", eval_archive(members, zstd=zstd, stated_size=stated_size)).error


def test_a_damaged_sample_is_named_and_can_be_skipped(store):
    members = {"header.json": INSPECT_HEADER, "samples/1.json": b"{", "samples/2.json": logs.inspect_sample()}
    assert load(store, "log.eval", eval_archive(members)).error.startswith("log.eval, samples/1.json: ")
    assert load(store, "log.eval", skip_bad=True).added == 1
