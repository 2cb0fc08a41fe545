"""The HTML report in a real, headless Chromium."""

import shutil

import nccl_dumps as nccl
import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_page(browser, cli, tmp_path):
    """Runs a command and opens its page offline. Any request, alert or error of the page fails the test."""
    context = browser.new_context(offline=True)
    problems = []

    def run(*command):
        cli(*command, "--html", "page.html")
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: request.url.endswith("/page.html") or problems.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield run
    context.close()
    assert problems == []


@pytest.mark.parametrize(("ranks", "others"), [(2, "rank 1"), (8, "ranks 1-7"), (1024, "ranks 1-1023")])
def test_like_ranks_share_a_lane_and_the_disagreement_is_marked(open_page, ranks, others):
    page = open_page("run", "-n", str(ranks), "rank0-eval-ddp")
    expect(page.locator(".lanes thead th")).to_contain_text(["call", "rank 0", others])
    expect(page.locator("tr.cause .call")).to_contain_text(["broadcast", "barrier"])
    joined = page.locator(".lanes .call").first.bounding_box()
    assert joined["width"] > 1.9 * page.locator("tr.cause .call").first.bounding_box()["width"]


def test_the_steady_state_is_folded(open_page, tmp_path):
    nccl.write(nccl.disagreeing_job(3, steps=1500), tmp_path / "dumps")
    page = open_page("diagnose", "dumps")
    expect(page.locator(".fold")).to_contain_text("1,500 times")
    assert page.locator(".lanes tr").count() < 10


def test_the_cycle_of_waits_is_marked(open_page):
    page = open_page("run", "meter-wrong-device")
    expect(page.locator(".waits .cycle")).to_have_count(2)
    expect(page.locator(".lanes .call.cause")).to_contain_text(["waits for ranks 1-3", "waits for rank 0"])


def test_a_click_shows_the_source(open_page):
    page = open_page("run", "rank0-eval-ddp")
    page.locator("tr.cause .call").last.click()
    expect(page.locator("dialog mark")).to_contain_text("barrier()")


def test_the_keyboard_reaches_every_call_and_its_source(open_page):
    page = open_page("run", "rank0-eval-ddp")
    focused = page.locator(":focus")
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.locator(".lanes :focus").count():
            break
    expect(focused).to_contain_text("broadcast")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("dialog mark")).to_contain_text("barrier()")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()
    page.keyboard.press("ArrowUp")
    expect(focused).to_contain_text("all_reduce")


def test_light_and_dark(open_page):
    page = open_page("fuzz", "--runs", "50", "amp-skipped-step")

    def brightness():
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])

    assert brightness() > 200
    page.emulate_media(color_scheme="dark")
    assert brightness() < 50
    page.get_by_role("button", name="Light / dark").click()
    assert brightness() > 200
    expect(page.locator(".coverage")).to_contain_text("amp.overflow")


def test_markup_in_names_and_source_is_shown_and_not_run(open_page, tmp_path):
    hostile = "</template></script><script>alert(1)</script><img src=x onerror=alert(2)>"
    (tmp_path / "\"'><b>.py").write_text(f"{hostile}\n" * 30)
    nccl.write(nccl.disagreeing_job(2, file="\"'><b>.py"), tmp_path / "dumps")
    page = open_page("diagnose", "dumps")
    page.locator("tr.cause .call").first.click()
    expect(page.locator("dialog mark")).to_contain_text(hostile)
    expect(page.locator("dialog h2")).to_have_text("\"'><b>.py:20")
