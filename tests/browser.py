"""Headless Chromium."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.needs import program


@contextmanager
def page(width=1400, height=900):
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-gpu"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=quiet)
        try:
            yield browser.new_page(viewport={"width": width, "height": height})
        finally:
            browser.close()
