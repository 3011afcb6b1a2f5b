from surefoot.records import Usage
from surefoot.store import RunFilter
from tests.reports.runs import run, step


def summary(store, *records):
    store.save(records)
    (found,) = store.summaries.of(RunFilter())
    return found


def test_figures_are_worked_out_from_steps(store):
    made = run("a", "P")
    found = summary(
        store,
        made,
        step(made, "last", started_at=14, seconds=2, cost=0.5, usage=Usage(10, 1), agreement=1),
        step(made, None, started_at=13, seconds=1, status="error"),
        step(made, "first", started_at=10, seconds=1, cost=0.25, usage=Usage(20, 2), agreement=0.5),
    )
    assert (found.steps, found.cost, found.tokens, found.seconds) == (3, 0.75, 33, 6)
    assert (found.probed, found.agreement, found.model) == (2, 0.75, "model")
    assert store.summaries.replies([found.reply])[found.reply]["content"] == "last"


def test_one_unpriced_step_makes_the_cost_unknown(store):
    made = run("a", "P")
    found = summary(store, made, step(made, cost=0.5, usage=Usage(1, 1)), step(made))
    assert (found.cost, found.tokens, found.seconds) == (None, None, None)


def test_what_a_run_states_comes_first(store):
    made = run("a", "P", cost=0.0, seconds=7, answer="x", ended_at=2e9)
    found = summary(store, made, step(made, cost=1.0, seconds=1))
    assert (found.cost, found.seconds, found.answer, found.reply) == (0, 7, "x", None)


def test_a_run_with_no_steps(store):
    found = summary(store, run("a", "E", started_at=10, ended_at=12))
    assert (found.passed, found.seconds, found.steps, found.cost) == (False, 2, None, None)
