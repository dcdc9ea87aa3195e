"""The size of a run's report, and how long headless Chromium takes over it."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def chromium_page(width: int, height: int) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        yield browser.new_page(offline=True, viewport={"width": width, "height": height})


def measure(folder: Path) -> tuple[float, float, float, str]:
    """Megabytes, seconds to open it, seconds to open a task, and what it left out."""
    report = folder / "report.html"
    with chromium_page(1280, 800) as page:
        started = time.perf_counter()
        page.goto(report.resolve().as_uri())
        page.wait_for_selector("#grid tbody tr")
        opened = time.perf_counter()
        page.locator("#grid tbody button").first.click()
        page.wait_for_selector("article")
        read = time.perf_counter()
        notices = page.locator("#left-out").all_inner_texts()
    kept = notices[0].partition("small, ")[2].rstrip(".") if notices else "every transcript"
    return report.stat().st_size / 1e6, opened - started, read - opened, kept
