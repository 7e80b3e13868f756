"""Headless Chromium, which may load only what is under one address."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")


@contextmanager
def browser(url, width=1500):
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = chromium.new_page(viewport={"width": width, "height": 950})
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.set_default_timeout(25_000)
        try:
            yield page
        finally:
            if shot := os.environ.get("KPIWATCH_TEST_SCREENSHOT"):
                page.screenshot(path=shot)
