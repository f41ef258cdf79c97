"""The system's Chromium, without a GPU and cut off from everything but this machine."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Page, sync_playwright

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--ignore-gpu-blocklist",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]

#: Much quicker than an emulated GPU, for pages that mostly draw in 2D. WebGL still works.
PLAIN_DRAWING = ["--disable-gpu-compositing", "--disable-accelerated-2d-canvas"]

#: A page's own listeners can hide these from Playwright.
REPORT_UNCAUGHT = """
addEventListener("error", ({ error }) => error && console.error(`Uncaught ${error.stack}`));
addEventListener("unhandledrejection", ({ reason }) => console.error(`Uncaught ${reason?.stack}`));
"""


@dataclass
class Browser:
    page: Page
    outside: list[str] = field(default_factory=list)
    """Addresses off this machine that a page asked for. None of the requests was sent."""
    errors: list[str] = field(default_factory=list)
    """Uncaught exceptions, and what a Content-Security-Policy blocked."""


def is_outside(url):
    parts = urlsplit(url)
    local = parts.scheme in ("file", "blob", "data") or parts.hostname in ("127.0.0.1", "localhost")
    return not local


@contextmanager
def browsing(width=1100, height=700, flags=()):
    """A ``Browser`` with one page. Skips the test if Chromium is not installed."""
    program = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=[*FLAGS, *flags])
        try:
            context = chromium.new_context(
                viewport={"width": width, "height": height}, service_workers="block"
            )
            context.set_default_timeout(180_000)
            browser = Browser(context.new_page())

            def refuse(route):
                browser.outside.append(route.request.url)
                route.abort()

            def note_error(message):
                if "Content Security Policy" in message.text or message.text.startswith("Uncaught"):
                    browser.errors.append(message.text)

            context.route(is_outside, refuse)
            context.on("console", note_error)
            context.add_init_script(REPORT_UNCAUGHT)
            yield browser
        finally:
            chromium.close()
