"""Which run a call lands in, and which arm a run gets."""

import asyncio
import itertools

import pytest

import surefoot
from tests.scripted import Model, asker
from tests.upstream import calls, says, system, user


def numbered():
    numbers = itertools.count()
    return Model(lambda messages: f"reply {next(numbers)}")


def lengths(trajectories):
    return [len(each.steps) for each in trajectories]


def test_tasks_that_share_a_long_opening_stay_apart(sf, recorded):
    ask = asker(sf, Model())
    first, second = (user("Background. " * 2000 + question) for question in ("Is it A?", "Is it B?"))
    replies = [ask(first), ask(second)]
    ask(first, replies[0], user("about A"))
    ask(second, replies[1], user("about B"))

    found = recorded(sf)
    assert [each.steps[1].request.messages[0] for each in found] == [first, second]
    assert found[0].run.task != found[1].run.task


def test_runs_with_one_opening_and_reply_are_told_apart_by_their_system_text(sf, recorded):
    ask, customers = asker(sf, Model()), [system(f"The customer is number {n}.") for n in range(40)]
    replies = [ask(each, user("hi")) for each in customers]
    for each, reply in zip(customers, replies, strict=True):
        ask(each, user("hi"), reply, user("more"))
    assert [[step.request.system for step in each.steps] for each in recorded(sf)] == [
        [[each]] * 2 for each in customers
    ]


def test_runs_that_are_alike_in_everything_are_told_apart_by_who_calls(sf, recorded):
    async def agent(name):
        reply = ask(user("hi"))
        await asyncio.sleep(0)
        ask(user("hi"), reply, user(name))

    async def together():
        await asyncio.gather(*map(agent, "abc"))

    ask = asker(sf, Model())
    asyncio.run(together())
    assert [each.steps[1].request.messages[-1] for each in recorded(sf)] == list(map(user, "abc"))


def test_runs_whose_agent_rewrites_replies_follow_the_nearest_reply(sf, recorded):
    def lookup(order, call_id):
        call = {"id": call_id, "type": "function", "function": {"name": "find", "arguments": f"[{order}]"}}
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    orders = iter(range(4))
    ask = asker(sf, Model(lambda _: lookup(next(orders), "theirs")))
    ask(user("hi"))
    ask(user("hi"))
    for order in (0, 1):
        ask(user("hi"), lookup(order, "ours"), {"role": "tool", "tool_call_id": "ours", "content": "found"})
    assert [each.steps[1].request.messages[1] for each in recorded(sf)] == [lookup(n, "ours") for n in (0, 1)]


def test_worked_examples_do_not_make_tasks_one(sf, recorded):
    ask = asker(sf, Model())
    for question in ("2+2", "3+3", "2+2"):
        ask(user("1+1"), says("2"), user(question))
    first, second, third = (each.run.task for each in recorded(sf))
    assert first == third != second


def test_a_clock_in_the_system_prompt_changes_nothing(sf, recorded):
    ask = asker(sf, numbered())
    reply = ask(system("It is 10:00."), user("hi"))
    ask(system("It is 10:01."), user("hi"), reply, user("more"))
    assert lengths(recorded(sf)) == [2]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("trim", [lambda m: m[-2:], lambda m: m[-3:], lambda m: m[:1] + m[1:][-2:]])
def test_a_trimmed_history_is_still_one_run(open_surefoot, recorded, trim, restart):
    model, messages, sf = numbered(), [user("hi")], open_surefoot()
    for turn in range(6):
        messages += [asker(sf, model)(*trim(messages)), user(f"turn {turn}")]
        if restart:
            sf.close()
            sf = open_surefoot()
    assert lengths(recorded(sf)) == [6]


@pytest.mark.parametrize(
    ("reply", "echo"),
    [
        (says("Action: look\nObservation: made up"), says("Action: look")),
        (says("42"), says("Final answer: 42")),
        (calls("look", "", at=1), calls("look", "invented", at=1)),
        (calls("look", at=1), says("Calling tools: look(at=1)")),
    ],
)
def test_a_reply_that_the_agent_reworded_is_recognised(sf, recorded, reply, echo):
    ask = asker(sf, Model(lambda messages: reply))
    ask(user("hi"))
    ask(user("hi"), echo, user("seen"))
    assert lengths(recorded(sf)) == [2]


def test_another_conversation_with_the_same_opening_is_another_run(sf, recorded):
    ask = asker(sf, numbered())
    ask(user("hi"))
    ask(user("hi"), says("something that we never said"), user("more"))
    assert lengths(recorded(sf)) == [1, 1]


def test_a_prefilled_reply_does_not_part_a_run(sf, recorded):
    ask = asker(sf, Model(lambda messages: '"a": 1}'))
    ask(user("hi"), says("{"))
    ask(user("hi"), says('{"a": 1}'), user("more"), says("{"))
    assert lengths(recorded(sf)) == [2]


def test_each_open_run_is_continued_by_one_request(sf, recorded):
    ask = asker(sf, numbered())
    reply = ask(user("hi"))
    sf.report()  # puts the first step on disk, where it still looks open
    ask(user("hi"), reply, user("left"))
    ask(user("hi"), reply, user("right"))
    assert lengths(recorded(sf)) == [2, 1]


def test_a_repeat_is_a_retry_only_after_a_failure(sf, recorded):
    failures = [TimeoutError()]

    def script(messages):
        if failures:
            raise failures.pop()
        return "ok"

    ask = asker(sf, Model(script))
    with pytest.raises(TimeoutError):
        ask(user("hi"))
    ask(user("hi"))
    ask(user("hi"))
    statuses = [[step.response.status for step in each.steps] for each in recorded(sf)]
    assert statuses == [["error", "ok"], ["ok"]]


def test_runs_of_two_arms_that_fit_one_history_are_ambiguous(sf, cli, recorded):
    ask = asker(sf, Model())
    ask(user("hi"))
    ask(user("another task"))
    cli("inject", "off")
    ask(user("hi"))
    ask(user("hi"), says("ok"), user("more"))
    assert [each.run.ambiguous for each in recorded(sf)] == [True, False, True]


def test_ab_mode_gives_one_task_runs_in_both_arms(open_surefoot):
    sf = open_surefoot(inject={"mode": "ab", "share": 0.25})
    arms = [sf.run(task="same", id=f"run-{number}").arm for number in range(1000)]
    assert set(arms) == {"control", "guided"}
    assert 200 < arms.count("guided") < 300


def test_processes_agree_on_an_arm_without_sharing_a_store(open_surefoot, tmp_path):
    pair = [open_surefoot(data=tmp_path / name, inject={"mode": "ab"}) for name in "ab"]
    first, second = ([sf.run(id=number).arm for number in range(20)] for sf in pair)
    assert first == second


def test_the_switch_reaches_the_next_run_and_leaves_known_ones(sf, open_surefoot, cli):
    with sf.run(id="early") as early:
        assert cli("inject", "off").code == 0
        assert (early.arm, sf.run().arm) == ("guided", "control")
    sf.close()
    assert open_surefoot().run(id="early", arm="control").arm == "guided"

    cli("inject", "ab", "--share", "1")
    assert cli("inject", "--json").json == {"mode": "ab", "share": 1.0, "switched": True}
    assert sf.run().arm == "guided"
    cli("inject", "reset")
    assert open_surefoot(inject={"mode": "off"}).run().arm == "control"


def test_no_task_name_or_tag_raises(sf, recorded, caplog):
    prompt = "Refund the order. " * 100
    for task in (prompt + "A", prompt + "B", prompt + "A", ""):
        sf.run(task, tags=[prompt, "", *range(70)])
    first, second, third, unnamed = (each.run for each in recorded(sf))
    assert first.task == third.task != second.task
    assert (first.task[:17], len(first.task) <= 1000, unnamed.task) == ("Refund the order.", True, None)
    assert (len(first.tags), first.tags[1]) == (64, "0")
    assert "too_many_tags" in caplog.text


@pytest.mark.parametrize("labels", [{"arm": 3}, {"id": "x" * 1001}])
def test_bad_labels_are_refused(sf, labels):
    with pytest.raises(surefoot.InputError, match="run"):
        sf.run(**labels)
