"""The forms, as a person uses them: in a browser, sometimes twice, and on pages that have gone stale."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.dashboard.stores import calling, fill
from tests.dashboard.test_browser import follow
from tests.upstream import user

pytestmark = pytest.mark.slow

TOKEN = "the-token-123"


def alert(page):
    return " ".join(page.get_by_role("alert").all_inner_texts())


def twice(server, page, button):
    """Sends a form as a double click does, and returns both statuses."""
    form = page.get_by_role("button", name=button, exact=True).evaluate(
        "it => [it.form.getAttribute('action'), Object.fromEntries(new FormData(it.form, it))]"
    )

    def send(_):
        return server.post(f"/{form[0]}", data=form[1], headers={"origin": server.url}).status_code

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(send, range(2)))


def test_an_action_does_only_what_its_reader_meant(serve, store, page, cli):
    guideline = fill(store)
    guideline.verified, guideline.reason = False, "No outcome stands behind it."
    store.guidelines.save(guideline)
    server = serve()
    page.goto(server.url + "/guideline?id=g1")
    page.get_by_text("Edit", exact=True).click()
    follow(page, "button", "Save")
    assert store.guidelines.get("g1").standing == "active, unverified"
    assert store.guidelines.get("g1").changed_at == guideline.changed_at

    cli("guidelines", "retire", "g1")
    follow(page, "button", "Approve")
    assert "now at version 1, and retired" in alert(page)
    assert store.guidelines.get("g1").status == "retired"
    assert twice(server, page, "Approve") == [303, 303]

    page.goto(server.url + "/guideline?id=g1")
    page.get_by_text("Edit", exact=True).click()
    page.get_by_label("Instruction").fill("Refund what the receipt says.")
    assert twice(server, page, "Save") == [303, 303]
    page.get_by_label("Instruction").fill("Typed on a stale page.")
    follow(page, "button", "Save")
    assert page.get_by_label("Instruction").input_value() == "Typed on a stale page."
    assert [each.text for each in store.guidelines.versions("g1")[1:]] == ["Refund what the receipt says."]

    page.goto(server.url + "/run?id=control-1")
    assert twice(server, page, "Passed") == [303, 303]
    follow(page, "button", "Failed")
    assert ("someone graded this run" in alert(page), store.runs.get("control-1").passed) == (True, True)

    page.goto(server.url)
    page.get_by_label("Guided in A/B").fill("10")
    assert twice(server, page, "A/B") == [303, 303]
    follow(page, "button", "On", exact=True)
    assert "someone switched injection" in alert(page)
    follow(page, "button", "Off")
    follow(page, "button", "A/B")
    assert (store.switch.read().mode, store.switch.read().share) == ("ab", 0.1)


def test_an_edit_is_previewed_warned_of_and_tried(serve, store, page, upstream):
    upstream.script = lambda body: calling("refund", amount=100 if "receipt" in str(body) else 1000)
    server = serve(upstream=upstream.url, inject={"max_tokens": 60, "mode": "off"})
    server.post("/v1/chat/completions", json={"model": "m", "messages": [user("Refund order 17, please.")]})
    fill(store)
    page.goto(server.url + "/guideline?id=g1")
    page.get_by_text("Edit", exact=True).click()
    for text, when, warning in [
        ("Check it. " * 30, "Refund order 17, please.", "inject.max_tokens allows 60"),
        ("Check it.", "Photosynthesis in alpine lichens", "matches no recent step"),
        ("Check it.", "Where is it?", "one that it must not apply to"),
    ]:
        page.get_by_label("Instruction").fill(text)
        page.get_by_label("Situation").fill(when)
        follow(page, "button", "Save", exact=True)
        assert warning in alert(page)

    page.get_by_label("Instruction").fill("Go by the receipt.")
    page.get_by_label("Situation").fill("I want a refund for my order")
    follow(page, "button", "Preview")
    assert (alert(page), page.locator("#matches li").first.inner_text()) == ("", "Refund order 17, please.")
    assert len(upstream.requests) == 1
    follow(page, "button", "Try before saving")
    assert "refund(amount=1000) became refund(amount=100)" in page.locator("#tried").inner_text()
    assert store.guidelines.get("g1").version == 1

    page.get_by_label("Instruction").fill("Check it. " * 30)
    follow(page, "button", "Save", exact=True)
    follow(page, "button", "Save anyway")
    assert ("never injected" in alert(page), store.guidelines.get("g1").version) == (True, 2)
    assert page.errors == []


def test_a_regrade_says_which_guideline_it_retired(serve, store, page):
    guideline = fill(store)
    guideline.form = "conditional"
    store.guidelines.save(guideline)
    page.goto(serve().url + "/run?id=control-0")
    assert "Grading the run as failed may retire it" in page.locator("aside").inner_text()
    follow(page, "button", "Failed")
    notice = page.get_by_role("status").inner_text()
    assert ("g1 retired" in notice, "graded as failing" in notice) == (True, True)


def test_signing_out_holds_after_basic_authentication(serve, browser):
    server = serve(token=TOKEN)
    with browser.new_context(http_credentials={"username": "me", "password": TOKEN}) as context:
        page = context.new_page()
        assert page.goto(server.url + "/metrics").status == 200  # the browser sends the password from now on
        assert page.goto(server.url).status == 200
        follow(page, "button", "Sign out")
        assert page.locator("h1").inner_text() == "Sign in"
        assert page.goto(server.url + "/api/report").status == 401
        page.goto(server.url)
        with page.expect_navigation():
            page.get_by_label("Token").press_sequentially(TOKEN + "\n")
        page.goto(server.url + "/tasks")
        shown = page.locator("main").inner_text()
        assert ("OPENAI_API_KEY=$SUREFOOT_TOKEN" in shown, TOKEN in page.content()) == (True, False)


def test_a_bad_filter_is_dropped_and_search_reads_requests(serve, store, page):
    fill(store, task="3f9a1c0e5b7d2468")
    page.goto(serve().url + "/tasks?since=yesterday&pile=flakey&baseline=nobody&sort=newest")
    assert all(word in alert(page) for word in ("'yesterday'", "Did you mean 'flaky'", "'nobody'"))
    assert (page.locator(".task b").count(), page.get_by_label("Sort").input_value()) == (2, "newest")
    page.get_by_role("searchbox").fill("ORDER 17")
    follow(page, "button", "Find")
    assert (page.locator(".task b").all_inner_texts(), alert(page)) == (["3f9a1c0e5b7d2468"], "")
