import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from servers import Mosquitto

expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, faults = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console",
            lambda message: faults.append(message.text) if message.type == "error" else None,
        )
        page.on(
            "request",
            lambda request: (
                faults.append(request.url) if "//127.0.0.1" not in request.url else None
            ),
        )
        yield page
        browser.close()
    assert not faults


@pytest.fixture
def broker(tmp_path):
    """Not started yet."""
    (folder := tmp_path / "broker").mkdir()
    yield (server := Mosquitto(folder))
    server.stop()
