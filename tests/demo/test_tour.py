import itertools
from functools import partial

from surefoot.demo import tour
from surefoot.demo.tasks import DEV, LEARN
from tests.upstream import Refuse


def test_the_whole_loop_on_a_named_model(upstream, monkeypatch, cli, data):
    tasks = {task.message: task for task in (*LEARN[:2], *DEV[:2])}
    wavering = itertools.cycle([True, False])

    def script(body):
        right = "<guidelines>" in str(body) or next(wavering)
        return f"The message is about {tasks[body['messages'][-1]['content']].topic if right else 'nothing'}."

    upstream.script = script
    monkeypatch.setenv("SUREFOOT_UPSTREAM", upstream.url)
    monkeypatch.setenv("SUREFOOT_PROBE__CONCURRENCY", "1")
    monkeypatch.setattr(tour, "tour", partial(tour.tour, learn_from=LEARN[:2], test_on=DEV[:2]))
    code, shown, _ = cli("demo", "--model", "scripted", "--data", data)

    assert code == 0
    assert all(part in shown for part in ("Shakiest steps", "the correct response is", "Pass^5"))
    arms = cli("report", "--experiment", "unseen", "--json").json["arms"]
    assert (arms["control"]["runs"], arms["guided"]["runs"], arms["control"]["pass_hat"]["5"]) == (10, 10, 0)
    assert arms["guided"]["pass_hat"]["5"] > 0
    assert "holds runs" in cli("demo", "--model", "scripted", "--data", data).err


def test_a_model_that_fails_ends_it_at_once(upstream, monkeypatch, cli):
    def refuse(body):
        raise Refuse(401, "no such key")

    upstream.script = refuse
    monkeypatch.setenv("SUREFOOT_UPSTREAM", upstream.url)
    result = cli("demo", "--model", "scripted")
    assert (result.code, "no such key" in result.err, len(upstream.requests)) == (2, True, 1)
