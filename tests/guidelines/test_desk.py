"""Learning from tickets that come once, few of which are graded. `benchmarks/desk` does so at full size."""

import json

import pytest

from benchmarks.desk import world
from benchmarks.desk.study import CREDIT, REFUND, Desk
from surefoot.store import RunFilter

pytestmark = pytest.mark.slow

SLIPS = {REFUND: (CREDIT, 0.35)}
STALLS = {REFUND: ("ask", 0.35)}


@pytest.fixture
def desk(open_surefoot, upstream, monkeypatch):
    monkeypatch.setenv("SUREFOOT_UPSTREAM", upstream.url)

    def record(count=200, graded=25, **options):
        desk = Desk(open_surefoot(), 100, **options)
        upstream.script = desk.model
        desk.record(count, graded)
        desk.sf.close()
        return desk

    return record


def grade_refunds(desk, store, days, *, passed):
    for ticket in desk.model.known.values():
        run = f"100-{ticket.id}"
        replies = [step.response.replies for step in store.trajectory(run).steps]
        if ticket.order["days_since_delivery"] in days and REFUND in str(replies):
            desk.sf.outcome(run, passed=passed)


def test_one_learn_mends_a_write_for_the_customers_who_are_owed_it_and_no_others(desk, cli):
    desk = desk(slips=SLIPS)
    done = desk.sf.learn()
    assert (done["points"][0]["actions"], done["points"][0]["write"]) == ([CREDIT, REFUND], True)
    [guideline] = done["learned"]
    assert "days_since_delivery is at most" in guideline["text"]
    assert "the user has agreed" in cli("guidelines", "show", guideline["id"]).out

    served = desk.serve(120)
    assert served.misled == 0
    assert served.failed <= desk.expected_failures(120) / 3

    # The old examples would refund up to 30 days.
    assert desk.serve(40, days=14).guided == 0
    assert guideline["id"] in cli("report").out
    assert [each["id"] for each in desk.sf.learn()["retired"]] == [guideline["id"]]
    assert desk.serve(40, days=14).misled == 0


def test_a_policy_number_in_a_tool_holds_a_guideline_back_until_it_is_tried_again(desk, monkeypatch, cli):
    refund = world.TOOLS[1]["function"]
    monkeypatch.setitem(refund, "description", "For orders of the last\n30 days.")
    desk = desk(40, slips=SLIPS)
    [guideline] = desk.sf.learn()["learned"]
    monkeypatch.setitem(refund, "description", "For orders from the last\n30 days. It is 14:05.")
    assert desk.serve(20).guided > 0
    monkeypatch.setitem(refund, "description", "For orders of the last\n14 days.")
    assert desk.serve(20).guided == 0
    assert desk.sf.learn()["retried"] == [guideline["id"]]


def test_a_range_ends_short_of_slips_from_beyond_the_true_limit(desk):
    desk = desk(0, 0, slips={CREDIT: (REFUND, 0.3), REFUND: (CREDIT, 0.3)})
    lucky, usual = set(), desk.model.action

    def action(messages, ticket, dice):
        """Each recorded run at the limit happens to give credit, which is owed only past it."""
        made = usual(messages, ticket, dice)
        if made == REFUND and ticket.order["days_since_delivery"] >= 29 and ticket.id not in lucky:
            lucky.add(ticket.id)
            return CREDIT
        return made

    desk.model.action = action
    desk.record(200, 25)
    days = [each["conditions"]["get_order.days_since_delivery"] for each in desk.sf.learn()["learned"]]
    assert len(lucky) > 1
    assert [each["min"] > 30 for each in days if each["max"] > 40] == [True]


def test_a_write_that_the_agent_makes_out_of_habit_is_kept_from_where_it_has_failed(desk):
    desk = desk(200, 60, slips=STALLS, leeway=5)
    [guideline] = desk.sf.learn()["learned"]
    assert 20 < guideline["conditions"]["get_order.days_since_delivery"]["max"] <= 30
    served = desk.serve(100)
    assert (served.misled, served.guided > 10) == (0, True)


def test_with_no_failure_graded_it_still_keeps_to_the_limit_in_the_policy(desk, store):
    desk = desk(200, 0, slips=STALLS, leeway=10)
    grade_refunds(desk, store, range(31), passed=True)
    [guideline] = desk.sf.learn()["learned"]
    assert "days_since_delivery is at most 30 " in guideline["text"]


def test_a_later_failure_narrows_it_with_no_control_arm(desk, store):
    desk = desk(slips=STALLS, graded=0)
    grade_refunds(desk, store, range(21), passed=True)
    [learned] = desk.sf.learn()["learned"]
    grade_refunds(desk, store, [25], passed=False)
    desk.sf.close()  # which waits for the background's upkeep
    narrowed = store.guidelines.get(learned["id"])
    days = [
        each["get_order.days_since_delivery"]["max"] for each in (learned["conditions"], narrowed.conditions)
    ]
    assert (narrowed.status, days[0] > 25, days[1]) == ("active", True, 20)


def test_a_reply_that_is_no_plain_yes_gets_no_guideline_for_a_write(desk, monkeypatch):
    monkeypatch.setattr(world, "_YES", ["Yes", "Sure", "OK", "Make it so"])
    desk = desk(60, slips=SLIPS)
    assert desk.sf.learn()["learned"]
    assert desk.serve(20).guided > 0
    for answers in ("_YES", "_NO"):
        monkeypatch.setattr(world, answers, ["Let me think about it"])
    assert desk.serve(20).guided == 0


def test_one_is_retired_when_a_run_within_its_conditions_passes_with_another_write(desk):
    desk = desk(40, slips=SLIPS)
    [guideline] = desk.sf.learn()["learned"]

    def grade_control_runs():
        desk.serve(10, arm="control")
        for ticket in list(desk.model.known.values())[-10:]:
            desk.sf.outcome(f"100-{ticket.id}", passed=True)
        return desk.sf.learn(max_calls=1)["retired"]

    desk.model.slips = {}
    assert grade_control_runs() == []
    desk.model.slips = {REFUND: ("escalate", 1)}
    assert [each["id"] for each in grade_control_runs()] == [guideline["id"]]


def test_a_model_that_ignores_guidelines_gets_none(desk):
    assert set(desk(100, slips=SLIPS, obeys=False).sf.learn()["steps"]) == {"rejected", "known"}


def test_with_no_outcomes_it_names_the_runs_to_grade(desk, cli):
    desk = desk(60, graded=0, slips=SLIPS)
    assert "grade these runs" in cli("learn").out
    for run in desk.sf.learn()["to_grade"]:
        desk.sf.outcome(run, passed=True)  # they took the usual action, which is right here
    assert len(desk.sf.learn()["learned"]) == 1


def test_rewording_is_neither_a_flip_nor_paid_for(desk, cli):
    desk = desk(20, graded=5)
    found = desk.sf.analyze()
    assert (found["points"], found["reworded"] > 20) == ([], True)
    assert desk.sf.report().arms["guided"].agreement == 1
    assert desk.sf.learn()["spent"]["calls"] == 0
    assert "No step is known to be unstable" in cli("learn").out


def test_a_small_budget_goes_to_graded_runs_and_leaves_room_for_trials(desk, store, monkeypatch, cli):
    monkeypatch.setenv("SUREFOOT_PROBE__DAILY_CALLS", "200")
    desk(60, graded=5, slips=SLIPS)
    assert cli("analyze", "--json").json["spent"]["calls"] == 120
    graded = [each for each in store.trajectories(RunFilter()) if each.run.outcome]
    assert all(step.probe for each in graded for step in each.steps)


def test_a_dry_run_sends_nothing_and_foretells_the_probes(desk, cli, upstream):
    desk(20, graded=5)
    foretold = cli("learn", "--dry-run", "--json").json["estimate"]["calls"]
    assert f"{foretold} calls" in cli("learn", "--dry-run").out
    assert upstream.requests == []
    assert cli("learn", "--json").json["spent"]["calls"] == foretold > 0


def test_a_guideline_written_by_hand_can_be_tried_before_anyone_gets_it(desk, cli, tmp_path):
    desk = desk(60, slips=SLIPS)
    rule = {"text": f"Call {REFUND}.", "placement": "step", "cue": "user"}
    rule |= {"status": "candidate", "when": [each.request for each in desk.model.known.values()]}
    owed = {"get_order.days_since_delivery": {"max": 30}, "get_order.total": {"max": 500}}
    owed |= {
        "get_order.final_sale": [False],
        "the user's answer": ["yes"],
        "the request mentions gift": [None],
    }
    (tmp_path / "own.json").write_text(
        json.dumps([rule | {"id": "all"}, rule | {"id": "owed", "conditions": owed}])
    )
    assert cli("guidelines", "import", "own.json").code == 0

    code, out, _ = cli("guidelines", "try", "all")
    assert (code, "It harms" in out, ", a write" in out) == (1, True, True)
    assert cli("guidelines", "try", "owed", "--json").json["verdict"] == "helps"
    assert cli("guidelines", "show", "owed", "--json").json["trial"]["attempts"][0]["helps"]
    assert desk.serve(10).guided == 0


def test_trying_one_that_matches_nothing_says_what_to_do(add_guideline, cli):
    code, _, err = cli("guidelines", "try", add_guideline("Be brief.", "anything", "--candidate"))
    assert (code, "matches no recent step" in err) == (2, True)
