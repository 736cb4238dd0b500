"""The Chromium on PATH, driven by Playwright: for the page's tests, benchmark and picture."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

PROGRAM = shutil.which("chromium")
MISSING = "no `chromium` is on PATH; Debian's package has that name"


@contextmanager
def launch() -> Iterator[Browser]:
    if PROGRAM is None:
        raise SystemExit(f"Cannot open the page: {MISSING}.")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        with playwright.chromium.launch(executable_path=PROGRAM, args=flags) as browser:
            yield browser
