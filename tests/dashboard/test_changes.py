import pytest

from surefoot.records import Switch
from tests.dashboard.stores import fill

pytestmark = pytest.mark.slow  # each server starts a worker process

TOKEN = "the-token-123"


def post(server, path, **form):
    return server.post(path, data=form, headers={"origin": server.url})


def test_a_change_needs_a_post_from_our_own_page(serve, store):
    server = serve()
    for headers in ({}, {"origin": "null"}, {"origin": "http://127.0.0.1:1"}):
        assert server.post("/switch", data={"mode": "off"}, headers=headers).status_code == 403
    assert server.get("/switch?mode=off").status_code == 405
    for form in ({}, {"mode": "of"}, *({"mode": "ab", "percent": bad} for bad in ("101", "nan", "x"))):
        assert post(server, "/switch", **form).status_code == 400
    assert store.switch.read() == Switch()
    for then in ("//other.example", "https://other.example/", "./api/report"):
        assert post(server, "/switch", mode="off", next=then).headers["location"] == "./#injection"
    assert store.switch.read().mode == "off"
    post(server, "/switch", mode="reset")
    assert store.switch.read() == Switch()


def test_the_cookie_hides_the_token_and_admits_to_the_dashboard_alone(serve, store):
    server = serve(token=TOKEN)
    assert post(server, "/switch", mode="off").status_code == 401
    assert post(server, "/sign-in", token="wrong").status_code == 401
    assert (store.switch.read(), len(server.cookies)) == (Switch(), 0)
    assert server.get("/static/base.css").headers["content-security-policy"].startswith("default-src 'none'")
    assert server.get("/static/%2e%2e/views.py").status_code == 404

    cookie = post(server, "/sign-in", token=TOKEN).headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=Lax" in cookie, TOKEN in cookie) == (True, True, False)
    assert post(server, "/switch", mode="off").status_code == 303
    for path in ("/api/report", "/metrics", "/v1/models"):
        assert server.get(path).status_code == 401
    post(server, "/sign-out")
    kept = {"cookie": cookie.partition(";")[0], "origin": server.url}
    assert server.post("/switch", data={"mode": "on"}, headers=kept).status_code == 401


def test_an_outcome_keeps_its_score_and_metrics(serve, store):
    fill(store)
    server = serve()
    assert post(server, "/outcome", id="control-1", result="passed", note="Checked.").status_code == 303
    outcome = store.runs.get("control-1").outcome
    assert (outcome.passed, outcome.note, outcome.score, outcome.metrics) == (
        True,
        "Checked.",
        0.5,
        {"turns": 2},
    )
    assert post(server, "/outcome", id="nothing", result="passed").status_code == 404


def test_an_outcome_with_a_long_note_can_be_changed(serve, store):
    fill(store)
    server, note = serve(), "失敗" * 20_000
    assert server.post("/api/runs/control-1/outcome", json={"passed": False, "note": note}).is_success
    assert post(server, "/outcome", id="control-1", result="passed", note=note).status_code == 303
    outcome = store.runs.get("control-1").outcome
    assert (outcome.passed, outcome.note) == (True, note)


def test_editing_and_approving(serve, store):
    guideline = fill(store, said="Two\nlines")
    guideline.status = "candidate"
    store.guidelines.save(guideline)
    server = serve()
    form = {"id": "g1", "version": "1", "action": "edit", "when": "Two\r\nlines", "placement": "system"}
    assert post(server, "/revise", **form, text=" ").status_code == 400
    assert post(server, "/revise", **form, text="Check the receipt.").status_code == 303
    edited = store.guidelines.get("g1")
    assert (edited.text, edited.version, edited.situations) == ("Check the receipt.", 2, guideline.situations)
    # No one approves a text that they have not seen.
    assert post(server, "/revise", id="g1", version="1", action="approve").status_code == 409
    assert post(server, "/revise", id="g1", version="2", action="approve").status_code == 303
    assert store.guidelines.get("g1").standing == "active"


def test_the_worker_comes_back_and_ends_with_the_server(serve):
    server = serve()
    assert server.get("/").status_code == 200
    (first := server.server.worker.process).kill()
    first.wait()
    assert server.get("/tasks").status_code == 200
    server.stop()
    assert server.server.worker.process.poll() is not None


@pytest.mark.sqlite
def test_a_store_that_cannot_be_read_is_explained(serve, data):
    data.mkdir()
    (data / "surefoot.db").write_bytes(b"not a database" * 100)
    reply = serve().get("/")
    assert (reply.status_code, "Cannot use the store" in reply.text) == (503, True)
