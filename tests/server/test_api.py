import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from surefoot.records import Outcome, Run
from surefoot.server import metrics
from tests.server.clients import body_for, eventually, wait_until_ready
from tests.server.provider import PATHS


def scrape(proxy):
    families = text_string_to_metric_families(proxy.get("/metrics").text)
    return {
        (sample.name.removeprefix("surefoot_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.mark.slow
def test_an_outcome_is_on_disk_when_it_is_acknowledged(proxy, store, cli):
    run = proxy.post(PATHS["chat"], json=body_for("chat")).headers["x-surefoot-run"]
    outcome = {"passed": True, "score": 0.5, "note": "fine", "metrics": {"turns": 2}}
    assert proxy.post(f"/api/runs/{run}/outcome", json=outcome).status_code == 200
    assert store.runs.get(run).outcome.metrics == {"turns": 2}
    served = proxy.get(f"/api/runs/{run}").json()
    assert served == cli("export").json
    assert outcome.items() <= served["outcome"].items()
    assert proxy.get("/api/report?k=1").json() == cli("report", "--k", "1", "--json").json


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"passed": "false"},
        {"passed": 1},
        {"pased": True},
        {"passed": True, "score": "high"},
        {"passed": True, "score": 10**400},
        {"passed": True, "metrics": [1]},
        {"passed": True, "metrics": {"a": None}},
        {"passed": True, "note": {}},
    ],
)
def test_a_bad_outcome_is_refused(proxy, store, body):
    store.save([Run("r")])
    assert proxy.post("/api/runs/r/outcome", json=body).status_code == 400
    assert store.runs.get("r").outcome is None


@pytest.mark.slow
def test_unknown_runs_and_bad_report_options(proxy, monkeypatch):
    monkeypatch.setattr("surefoot.pipeline.core._ARRIVAL_SECONDS", 0)
    assert proxy.get("/api/runs/none").status_code == 404
    assert proxy.post("/api/runs/none/outcome", json={"passed": True}).status_code == 404
    for query in ("k=0", "k=x", "k=-1", "k=²", "k=" + "9" * 5000, "by=moon", "agnet=a"):
        assert proxy.get("/api/report?" + query).status_code == 400
    assert proxy.get("/api/report").json()["arms"] == {}


@pytest.mark.slow
def test_with_no_model_it_still_serves_the_rest(serve):
    proxy = serve(upstream=None)
    refusal = proxy.post(PATHS["chat"], json=body_for("chat"))
    assert (refusal.status_code, "--upstream" in refusal.json()["error"]["message"]) == (503, True)
    assert all(proxy.get(path).is_success for path in ("/", "/metrics", "/api/report"))
    wait_until_ready(proxy.url)
    assert proxy.runs() == []


@pytest.mark.slow
def test_the_counters(serve, add_guideline):
    add_guideline("Check the order.", "I want a refund")
    proxy = serve(probe={"rate": 1, "samples": 2, "daily_calls": 2, "learning_share": 0})
    for number, passed in enumerate([True, True, False]):
        proxy.post(f"/r/{number}/v1/messages", json=body_for("messages", "I want a refund"))
        proxy.post(f"/api/runs/{number}/outcome", json={"passed": passed})
    proxy.post(PATHS["chat"], content=b"{")
    proxy.pipeline.finish_background(30)
    eventually(lambda: ("probed_steps", "guided") in scrape(proxy))
    expected = {
        ("runs", "guided"): 3,
        ("mean", "guided"): 2 / 3,
        ("pass_hat", "guided", "2"): 1 / 3,
        ("probe_agreement", "guided"): proxy.get("/api/report").json()["arms"]["guided"]["agreement"],
        ("steps_total", "ok"): 3,
        ("injections_total", "system"): 3,
        ("spent_calls_total", "probe"): 2,
        ("probes_skipped_total", "budget"): 2,
        ("refused_total", "malformed"): 1,
        ("overhead_seconds_count", "request"): 3,
    }
    found = scrape(proxy)
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert ("pass_hat", "guided", "4") not in found


@pytest.mark.slow
def test_arms_cannot_add_labels_without_bound(proxy, store):
    odd = 'a"\n' + "x" * 500
    store.save([Run(str(n), "t", f"{odd}{n}", outcome=Outcome(True)) for n in range(50)] + [Run("c", "t")])
    found = eventually(lambda: (found := scrape(proxy)).get(("arms_not_shown",)) and found)
    arms = [key[1] for key in found if key[0] == "runs"]
    assert (len(arms), arms[0], found["arms_not_shown",]) == (metrics.MAX_ARMS, "control", 31)


@pytest.mark.slow
def test_a_slow_store_holds_up_neither_a_scrape_nor_a_call(proxy, store):
    store.save([Run("r", "t")])
    eventually(lambda: ("runs", "control") in scrape(proxy))
    proxy.server.worker.process.send_signal(signal.SIGSTOP)
    store.save([Run("unread", "t")])
    assert [scrape(proxy)["runs", "control"] for _ in range(2)] == [1, 1]
    assert proxy.post(PATHS["chat"], json=body_for("chat")).is_success
    proxy.server.worker.process.send_signal(signal.SIGCONT)
    eventually(lambda: scrape(proxy)["runs", "control"] == 2)


@pytest.mark.slow
def test_the_report_is_served_with_functions_that_do_not_pickle(serve):
    proxy = serve(embedder=lambda texts: [[1.0]] * len(texts), steady={"functions": [lambda *_: None]})
    assert proxy.get("/api/report").status_code == 200
