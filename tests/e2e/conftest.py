import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)
# The first has no window to draw, which halves its work.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    installed = filter(None, map(shutil.which, BROWSERS))
    program = os.environ.get("FORMWORK_TEST_CHROMIUM") or next(installed, None)
    # With neither, Playwright uses its own download, which `make test` then makes.
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic", only_loopback])
        yield browser
        browser.close()


@pytest.fixture
def new_page(browser):
    """Opens a page with cookies of its own. A script error or a blocked resource fails the test."""
    contexts, faults = [], []

    def open_page(**options):
        # A turning spinner would be drawn 60 times a second for as long as a run takes.
        options.setdefault("reduced_motion", "reduce")
        contexts.append(browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
