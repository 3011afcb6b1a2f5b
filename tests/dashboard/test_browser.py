from urllib.parse import urlencode

import pytest

from surefoot.records import Switch
from surefoot.reports import build_report
from tests.dashboard.stores import HOSTILE, fill, repairs, returns
from tests.reports.runs import run

pytestmark = pytest.mark.slow

PAGES = ("", "tasks", "task?name=refund-17", "run?id=control-0", "decisions", "guidelines", "guideline?id=g1")
PAGES += ("findings", "run?id=steadied-0-0")


def follow(page, role, name, **options):
    with page.expect_navigation():
        page.get_by_role(role, name=name, **options).first.click()


def test_from_the_overview_to_a_divergence_a_guideline_and_the_switch(serve, store, page):
    fill(store)
    server = serve()
    page.goto(server.url)
    assert "Too few tasks to tell guided from control" in page.locator(".verdict").inner_text()
    page.locator(".chart canvas").nth(1).wait_for()
    page.locator(".u-over").first.hover()
    assert "k = 3" in page.locator(".readout").first.inner_text()

    follow(page, "link", "1 flaky")
    assert page.locator(".task b").all_inner_texts() == ["refund-17"]
    follow(page, "link", "refund-17")
    failed, passed = page.locator(".branch.failed"), page.locator(".branch.passed")
    assert (failed.locator("dd mark").inner_text(), passed.locator("dd mark").inner_text()) == ("1000", "100")
    assert failed.bounding_box()["y"] == passed.bounding_box()["y"]

    follow(page, "link", "control-0 step 1")
    assert page.locator(".votes .count").all_inner_texts() == ["3 of 5", "2 of 5"]
    follow(page, "button", "Failed")
    assert store.runs.get("control-0").passed is False

    follow(page, "link", "Guideline g1")
    follow(page, "button", "Retire")
    assert "retired" in page.get_by_role("status").inner_text()
    assert store.guidelines.get("g1").status == "retired"

    follow(page, "link", "Overview")
    follow(page, "button", "Off")
    assert store.switch.read().mode == "off"
    with page.expect_navigation():
        page.get_by_label("Guided in A/B").fill("20")
        page.keyboard.press("Enter")
    assert store.switch.read() == Switch("ab", 0.2, 2)
    assert page.get_by_role("button", pressed=True).inner_text() == "A/B"
    assert page.errors == []
    assert all(url.startswith(server.url) for url in page.requested)


def test_from_the_overview_to_a_decision_point_and_a_repair_on_a_phone(serve, store, page):
    returns(store)
    repairs(store)
    server = serve()
    server.server.pipeline.counters.warn("steadying_skipped", "unsafe", why="the provider runs its tools")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.url)
    assert "the provider runs its tools" in page.locator(".banners").inner_text()
    page.locator(".u-over").last.hover()
    assert "guided: 50%" in page.locator(".readout").last.inner_text()
    follow(page, "link", "credit or refund")
    assert "get_order.days is at most 29" in page.locator(".option").last.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    follow(page, "link", "Overview")
    follow(page, "link", "See what was held back")
    follow(page, "link", "Delete Ann.")
    assert page.locator(".draws h3").first.inner_text() == "First reply, held back"
    assert page.errors == []


def test_a_large_stores_overview_completes_itself_also_at_an_anchor(serve, store, page, view, monkeypatch):
    fill(store)
    monkeypatch.setattr("surefoot.dashboard.views.LARGE_STORE", 1)
    server, brief = serve(), view("")
    assert "Decision points" not in brief
    page.route(server.url + "/", lambda route: route.fulfill(body=brief, content_type="text/html"), times=1)
    page.goto(server.url + "/#wrong")
    page.get_by_role("heading", name="Decision points").wait_for()
    assert page.url.endswith("#wrong")


def test_the_html_report_shows_where_long_endings_differ(store, page, cli, tmp_path):
    start = "After a long look at the order and the policy, " * 3
    store.save([run("t", "F", answer=start + end) for end in ("refund", "refuse")])
    assert cli("report", "--html", tmp_path / "report.html").code == 0
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((tmp_path / "report.html").as_uri())
    for end in ("refund", "refuse"):
        assert page.get_by_text(start + end).evaluate("it => it.scrollWidth == it.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_markup_in_a_run_stays_text(serve, store, page, cli, tmp_path):
    fill(store, task=HOSTILE, tool=HOSTILE, said=HOSTILE, label=HOSTILE)
    repairs(store, HOSTILE)
    server, report = serve(), tmp_path / "report.html"
    assert cli("report", "--html", report).code == 0
    paths = (
        *("findings", f"point?id={build_report(store).points[0].id}"),
        *("", "tasks", "decisions", "guidelines", "guideline?id=g1", "task?" + urlencode({"name": HOSTILE})),
        *("run?" + urlencode({"id": arm + HOSTILE}) for arm in ("control-0", "guided-0")),
    )
    for url in (*(f"{server.url}/{path}" for path in paths), report.as_uri()):
        page.requested.clear()
        page.goto(url)
        assert HOSTILE in page.locator("main").inner_text(), url
        assert page.locator("main script, img").count() == 0
        assert page.evaluate("window.hit") is None
    page.locator(".chart canvas").first.wait_for()
    assert [url for url in page.requested if not url.startswith("data:")] == [report.as_uri()]
    assert page.errors == []


def test_signing_in_by_keyboard_on_a_narrow_dark_screen(serve, store, page):
    fill(store, said="Refund " + "x" * 400)
    repairs(store, "x" * 200)
    server = serve(token="the-token-123")
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(server.url + "/tasks?pile=flaky")
    page.errors.clear()  # the status 401
    with page.expect_navigation():
        page.get_by_label("Token").press_sequentially("the-token-123\n")
    assert (page.url, page.evaluate("document.cookie")) == (server.url + "/tasks?pile=flaky", "")
    page.keyboard.press("Tab")
    assert page.locator(":focus").inner_text() == "Skip to content"
    for path in PAGES:
        page.goto(f"{server.url}/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.goto(server.url)
    for whole in (
        page.get_by_role("navigation", name="Pages"),
        page.get_by_role("region", name="Differences"),
    ):
        assert whole.evaluate("it => it.scrollWidth == it.clientWidth")
    assert len({link.bounding_box()["y"] for link in page.locator(".masthead nav a").all()}) == 1
    assert page.locator(".differences td", has_text=" to ").first.is_visible()
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 19, 22)"
    assert page.errors == []
    follow(page, "button", "Sign out")
    assert page.locator("h1").inner_text() == "Sign in"
