from functools import partial

from surefoot.demo import tour
from surefoot.demo.tasks import DEV
from tests.demo.test_agent import careful
from tests.upstream import Refuse, calls


def test_the_whole_loop_on_a_named_model(upstream, monkeypatch, cli, data):
    def script(body):
        guesses = "wiki" in body["messages"][1]["content"] and "find_email" not in str(body["messages"])
        return calls("send_invitation", email="someone@example.com") if guesses else careful(body)

    upstream.script = script
    monkeypatch.setenv("SUREFOOT_UPSTREAM", upstream.url)
    monkeypatch.setattr(tour, "tour", partial(tour.tour, test_on=DEV))
    code, shown, _ = cli("demo", "--model", "scripted", "--data", data)

    assert code == 0
    assert all(part in shown for part in ("Learned 1 guideline", "invented", "Pass^5"))
    arms = cli("report", "--experiment", "unseen", "--json").json["arms"]
    assert [(arms[arm]["runs"], arms[arm]["pass_hat"]["5"]) for arm in ("control", "guided")] == [
        (20, 0.5),
        (20, 1),
    ]
    assert arms["guided"]["steadying"]["changed"] == 0
    assert "holds runs" in cli("demo", "--model", "scripted", "--data", data).err


def test_a_model_that_fails_ends_it_at_once(upstream, monkeypatch, cli):
    def refuse(body):
        raise Refuse(401, "no such key")

    upstream.script = refuse
    monkeypatch.setenv("SUREFOOT_UPSTREAM", upstream.url)
    result = cli("demo", "--model", "scripted")
    assert (result.code, "no such key" in result.err, len(upstream.requests)) == (2, True, 1)
