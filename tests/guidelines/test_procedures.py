"""Guidelines from findings, with no outcome anywhere."""

import json

import pytest

from tests.steadying.desk import GUESS, RULES, SEARCH, TOOLS, result
from tests.upstream import calls, says, user

pytestmark = pytest.mark.slow

MARK = [f"Mark the customer {name} as won." for name in ("Ann Lee", "Bo Chan", "Cy Diaz")]
NEW = "Please mark the customer Di Eze as won."
MAIL = "Email the customer survey to bob@corp.com."
SEND = calls("send_email", to="bob@corp.com", body="Survey")


class Desk:
    """A model that guesses an id unless the text that it `heeds` says otherwise."""

    def __init__(self, open_surefoot, upstream):
        self.open, self.upstream = open_surefoot, upstream
        self.heeds = lambda messages: "search_customers" in str(messages)
        self.instead = SEARCH
        upstream.script = self._answer

    def _answer(self, body):
        if "survey" in str(body["messages"]):
            return SEND
        return self.instead if self.heeds(body["messages"]) else GUESS

    def run(self, text, tools=TOOLS, model="openai/scripted", **steady):
        """The requests that one step sent."""
        sf, before = self.open(steady=steady), len(self.upstream.requests)
        with sf.run(task=text):
            sf.completion(
                **self.upstream.litellm | {"model": model}, messages=[RULES, user(text)], tools=tools
            )
        sf.close()
        return self.upstream.requests[before:]

    def is_guided(self, text, **options):
        return "search_customers" in str(self.run(text, **options)[0]["messages"])


@pytest.fixture
def desk(open_surefoot, upstream):
    return Desk(open_surefoot, upstream)


@pytest.fixture
def learn(cli):
    return lambda: cli("learn", "--json").json


@pytest.mark.parametrize("repaired", [False, True])
def test_findings_give_a_verified_procedure_and_repairs_die_away(desk, learn, cli, repaired):
    for text in MARK:
        assert len(desk.run(text, checks=repaired)) == 1 + repaired
    done = learn()
    [guideline] = done["learned"]

    assert done["steps"] == {"learned": 1, "known": 2}
    assert (guideline["form"], guideline["verified"], guideline["placement"]) == ("procedure", True, "system")
    assert guideline["text"] == "Before you use any customer_id, call search_customers on its own to get it."
    [attempt] = guideline["trial"]["attempts"]
    assert (attempt["baseline"], attempt["guided"]) == (
        {"hits": 0, "samples": 15},
        {"hits": 15, "samples": 15},
    )
    assert "0 of 15 samples without it" in cli("guidelines", "show", guideline["id"]).out
    assert len(desk.run(NEW, checks=True)) == 1
    assert learn()["spent"]["calls"] == 5  # the new step's probe


def test_it_stops_short_of_other_work_and_of_agents_without_the_tool(desk, learn):
    for text in (*MARK, MAIL):
        desk.run(text)
    learn()
    assert desk.is_guided(NEW)
    assert not desk.is_guided("Email the customer survey to bob@corp.com today.")
    assert not desk.is_guided(NEW, tools=TOOLS[1:])


def test_the_trial_chooses_the_wording(desk, learn):
    desk.heeds = lambda messages: "For now" in messages[-1]["content"]
    desk.run(MARK[0])
    [guideline] = learn()["learned"]
    assert (guideline["text"], guideline["placement"]) == ("For now, only call search_customers.", "step")
    assert [attempt["helps"] for attempt in guideline["trial"]["attempts"]] == [False, False, True]
    assert desk.run(NEW)[0]["messages"][-1]["content"] == f"{NEW}\n\n{guideline['text']}"


@pytest.mark.parametrize("instead", [GUESS, says("I cannot help."), calls("find_email_address", query="Ann")])
def test_a_text_that_does_not_bring_the_look_up_is_rejected_once(desk, learn, store, instead):
    desk.instead = instead
    desk.run(MARK[0])
    assert learn()["steps"] == {"rejected": 1}
    assert not store.guidelines.all()[0].trial_is_of_another_text
    assert not desk.is_guided(NEW)
    assert learn()["spent"]["calls"] == 5  # the new step's probe


def test_one_that_spoils_a_step_that_went_well_is_rejected(desk, learn, upstream):
    def script(body):
        is_told = "search_customers" in str(body["messages"])
        return SEARCH if is_told != ("Bo Chan" in str(body)) else GUESS

    upstream.script = script
    for text in MARK:
        desk.run(text)
    assert learn()["learned"] == []


def test_a_probes_samples_are_evidence_too(desk, learn, upstream):
    upstream.script = lambda body: SEARCH
    desk.run(MARK[0])
    upstream.script = desk._answer
    assert learn()["steps"] == {"learned": 1}


def test_a_later_step_gets_its_text_beside_it(sf, upstream, learn):
    def ask(name):
        messages = [user(f"Send {name} the news."), SEARCH, result([{"customer_id": "C-417"}])]
        reply = sf.completion(messages=messages, tools=TOOLS, **upstream.litellm)
        sf.close()
        return reply.choices[0].message.tool_calls[0].function.name

    look_up, guess = calls("find_email_address", query="Bo"), calls("send_email", to="bo@x.com", body="News")
    upstream.script = lambda body: look_up if "find_email" in body["messages"][-1]["content"] else guess
    assert ask("Bo") == "send_email"
    assert [each["cue"] for each in learn()["learned"]] == ["tool:search_customers"]
    assert ask("Cy") == "find_email_address"


def test_a_step_that_it_did_not_match_joins_it(desk, learn):
    far = "Gewonnen: Firma Zugspitze."
    desk.run(MARK[0])
    learn()
    assert not desk.is_guided(far)
    assert learn()["steps"]["merged"] == 1
    assert desk.is_guided(far)


def test_a_retired_one_stays_retired_and_a_new_model_gets_a_new_trial(desk, learn, cli):
    desk.run(MARK[0])
    [first] = learn()["learned"]
    assert not desk.is_guided(MARK[1], model="openai/other")
    done = learn()
    assert (done["retried"], done["learned"]) == ([first["id"]], [])
    assert [desk.is_guided(MARK[1], model=f"openai/{name}") for name in ("scripted", "other")] == [True, True]
    cli("guidelines", "retire", first["id"])
    desk.run(NEW, model="openai/third")
    assert learn()["learned"] == []


def test_a_users_check_is_learned_unless_it_quotes_the_task(desk, learn, monkeypatch):
    monkeypatch.setenv("SUREFOOT_STEADY__FUNCTIONS", json.dumps([f"{__name__}:no_survey"]))
    desk.upstream.script = lambda body: "May I?" if "Ask" in str(body["messages"]) else SEND
    desk.run(MAIL)
    assert learn()["steps"] == {"particular": 1}
    for text in (
        "Send the survey to bob@corp.com.",
        "Quote the survey to bob@corp.com.",
        "Quote bob@corp.com the survey.",
    ):
        desk.run(text)
    done = learn()
    assert (done["steps"], done["learned"][0]["text"]) == (
        {"learned": 1, "known": 1, "particular": 2},
        "Ask before you send.",
    )


def no_survey(request, reply):
    if reply.get("tool_calls"):
        return "Ask before you write to bob@corp.com." if "Quote" in str(request) else "Ask before you send."
    return None


def test_learning_in_the_background_follows_a_repair(desk, open_surefoot, upstream, store):
    sf = open_surefoot(steady={"checks": True}, learn={"auto": True})
    sf.completion(messages=[RULES, user(MARK[0])], tools=TOOLS, **upstream.litellm)
    sf.close()
    assert [(each.form, each.status) for each in store.guidelines.all()] == [("procedure", "active")]


def test_look_ups_that_differ_are_not_paid_for(desk, learn, cli, upstream):
    wordings = iter(range(100))
    upstream.script = lambda body: calls("search_customers", query=f"Ann{next(wordings) % 2}")
    desk.run(MARK[0])
    cli("analyze")
    done = learn()
    assert (done["steps"], done["spent"]["calls"]) == ({"reads": 1}, 0)
