"""The HTML report, in the system's Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from orchestrator.reports.report import render
from tests.reports.views import MISSING_HEADER, awkward_run, big_run, mixed_run, run
from tests.support.lab import program

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Opens a run's report offline. Any script error, and any request for something else, fails the test."""
    path = tmp_path / "report.html"
    faults, pages = [], []

    def opened(view, **options):
        path.write_text(render(view, "html"), encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url)
        )
        page.goto(path.as_uri())
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults


def test_outcome_failures_timeline_and_graph(show, tmp_path):
    page = show(mixed_run(tmp_path))
    expect(page.locator("h1")).to_have_text("Unfinished: 2 of 8 builds succeeded")
    card = page.locator("#causes article")
    expect(card.locator("a")).to_have_text(["left/1", "right/1"])
    expect(card).to_contain_text("FLAKY")
    card.get_by_text("Excerpt of").click()
    expect(card.locator('.log .failed[data-line="51"]')).to_have_text(MISSING_HEADER.failure_lines[0])
    expect(page.locator(".host")).to_contain_text(["gpu1", "gpu2"])
    expect(page.locator(".bar")).to_have_count(6)
    expect(page.locator(".bar.critical")).to_have_count(4)
    expect(page.locator('[data-target="gpu"] .box.critical title')).to_contain_text(["base/1", "big/1"])
    fills = page.eval_on_selector_all(".box rect", "all => all.map(box => getComputedStyle(box).fill)")
    assert len(set(fills)) == 6

    page.locator(".box.blocked").click()
    expect(page.locator("#details")).to_contain_text("Blocked by (2)")
    expect(page.locator(".box.dim title")).to_contain_text(["big/1", "dropped/1"])
    page.reload()
    expect(page.locator("#details h2")).to_have_text("top/1")


def test_search_filter_and_sort_by_keyboard(show, tmp_path):
    page = show(mixed_run(tmp_path))
    rows = page.locator("#rows a")
    page.keyboard.press("/")
    page.keyboard.type("ZLIB.h flaky")
    expect(rows).to_have_text(["right/1"])
    expect(page.locator(".bar")).to_have_count(1)
    page.fill("#search", "")
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(rows).to_have_text(["base/1", "big/1"])
    page.get_by_role("button", name="Time").press("Enter")
    expect(rows).to_have_text(["big/1", "base/1"])

    rows.first.press("Enter")
    expect(page.locator("#details")).to_be_focused()
    expect(page.locator(".attempt")).to_contain_text(["gpu2", "with 4 cores"])
    page.keyboard.press("Escape")
    expect(page.locator("#details")).to_be_hidden()
    expect(rows.first).to_be_focused()

    page.select_option("#target", "cpu")
    expect(page.locator("#matches")).to_have_text("0 of 8 builds match")
    expect(page.locator('[data-target="gpu"]')).to_be_hidden()


def test_dark_light_and_narrow(show, tmp_path):
    page = show(mixed_run(tmp_path), color_scheme="dark", viewport={"width": 380, "height": 700})
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 18, 24)")
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 249)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_text_stays_text(show, tmp_path):
    page = show(awkward_run(tmp_path))
    page.locator("#causes a").click()
    page.locator("#details").get_by_text("Excerpt of").click()
    expect(page.locator("#details .log")).to_contain_text("</script><img src=x")
    expect(page.locator("#details h2")).to_contain_text("</script><img src=x")
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_failures_show_without_javascript(show, tmp_path):
    page = show(mixed_run(tmp_path), java_script_enabled=False)
    expect(page.get_by_role("heading", name=MISSING_HEADER.summary)).to_be_visible()


def test_an_empty_run(show):
    expect(show(run(state="succeeded")).locator("h1")).to_have_text("Nothing to build")


@pytest.mark.parametrize("count", [1600, pytest.param(20_000, marks=pytest.mark.soak)])
def test_a_big_run_comes_a_page_at_a_time(show, count):
    page = show(big_run(count))
    expect(page.locator(".tile")).to_have_count(count)
    expect(page.locator("#rows tr")).to_have_count(150)
    page.locator("#more-rows button").click()
    expect(page.locator("#rows tr")).to_have_count(300)
    expect(page.locator("#causes article")).to_have_count(5)
    page.fill("#search", "f1599.c")
    expect(page.locator(".tile")).to_contain_text(["tool1599/"])
    expect(page.locator("#causes h3")).to_have_text("Compilation failed: f1599.c")
    page.locator(".tile").click()
    expect(page.locator("#details h2")).to_contain_text("tool1599/")
    expect(page.locator(".tile").first).to_contain_text("tool0/")
