"""Drive the Chromium on PATH with Playwright, and keep it off the network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

HOW_TO_GET = "Chromium is not on PATH: install it, as with `apt-get install chromium`"
_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


def chromium_path():
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextmanager
def running_chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()
