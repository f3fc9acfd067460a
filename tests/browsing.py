"""What tests of pages share."""

import os
from pathlib import Path


def fits(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
