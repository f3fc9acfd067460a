"""Now, History and the hub in Chromium. SCREENSHOTS names a folder for pictures of them."""

import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest
from playwright.sync_api import expect, sync_playwright

from edgepollen.config import WebSettings
from edgepollen.demo_network import fill_network, made_up_cycles
from edgepollen.mqtt.commands import HubKey
from edgepollen.records import Health
from edgepollen.reports.charts import over_time
from edgepollen.reports.rendering import sheet
from edgepollen.simulation.air import TAXA
from edgepollen.storage.archive import Archive
from edgepollen.storage.network import Network
from edgepollen.storage.state import HEALTH, Site
from edgepollen.storage.store import Store
from edgepollen.web.server import Hub, serving

expect.set_options(timeout=60_000)

# Each word that is broken, off the screen, outside its chart or map, or on another label.
FLAWS = """() => {
  const flaws = document.documentElement.scrollWidth > innerWidth ? ["the page is too wide"] : [];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), labels = [];
  while (texts.nextNode()) {
    const node = texts.currentNode, parent = node.parentElement;
    if (!parent.checkVisibility() || parent.closest(".key, option")) continue;
    const home = (parent.closest(".chart, .map, .scrolls table, .card") ?? document.body).getBoundingClientRect();
    for (const word of node.data.matchAll(/[\\p{L}\\p{N}]+/gu)) {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const [box, more] = range.getClientRects();
      if (!box) continue;
      if (more) flaws.push(`broken: ${word}`);
      if (box.left < home.left - 1 || box.right > home.right + 1 || box.top < home.top - 1 || box.bottom > home.bottom + 1) flaws.push(`outside: ${word}`);
      if (!parent.matches(".tick, .parallel, .meridian")) continue;
      if (labels.some((b) => b.left < box.right - 1 && box.left < b.right - 1 && b.top < box.bottom - 1 && box.top < b.bottom - 1)) flaws.push(`overprinted: ${word}`);
      labels.push(box);
    }
  }
  return flaws;
}"""  # noqa: E501


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, faults = browser.new_page(has_touch=True), []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: None if "//127.0.0.1" in r.url else faults.append(r.url))
        yield page
        browser.close()
    assert not faults


def flaws(page, name):
    found = {}
    for width, scheme in ((320, "light"), (1200, "dark"), (320, "dark"), (1200, "light")):
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(color_scheme=scheme)
        found |= dict.fromkeys(f"{name} at {width}: {flaw}" for flaw in page.evaluate(FLAWS))
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{width}-{scheme}.png"), full_page=True)
    return list(found)


def test_now_and_history_are_readable_and_give_values_on_touch(page, tmp_path):
    now = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    with Store(tmp_path) as store, store.transaction():
        for m in made_up_cycles("roof-1", now, 430, 0):
            if not timedelta(hours=12) < now - m.start < timedelta(hours=16):
                store.measurements.restore(m)
        store.set_site(Site("roof-1", timezone="Europe/Berlin", levels="europe", taxa=TAXA))
        store.state.set(HEALTH, Health(now, 13.1, 31.5, 21_000, 640))
    found = []
    with serving(tmp_path, WebSettings(port=0)) as address:
        for name in ("history", "seasons", "backup", ""):
            page.goto(address + name)
            found += flaws(page, name or "now")
        expect(page.locator("#season .legend")).to_contain_text(str(now.year - 1))
        for slot, text in (
            (".slots > span:first-child", "Birch: "),
            (".slots .gap", "no measurement"),
        ):
            page.locator(slot).first.tap()
            expect(page.locator(".tip:visible")).to_contain_text(text)
    assert not found


def test_the_hub_is_readable_and_sends_a_pack(page, tmp_path, drawn_pack):
    url, key = str(tmp_path / "c.db"), HubKey.load(tmp_path / "hub.key", create=True)
    with Archive(url, create=True) as archive:
        fill_network(archive, datetime.now(UTC))
        about = Network(archive).get("forest").about
        Network(archive).note_about("forest", msgspec.structs.replace(about, hub_key=key.public))
    found = []
    with serving(Hub(url, key), WebSettings(port=0)) as address:
        for name in ("", "station?station=old-town", "compare", "bulletin"):
            page.goto(address + name)
            found += flaws(page, name.split("?")[0] or "stations")
        page.goto(address + "fleet")
        page.get_by_label("forest").check()
        page.get_by_label("Pack").set_input_files(drawn_pack)
        page.get_by_role("button", name="Send pack").click()
        expect(page.locator("#commands")).to_contain_text("waits for a collector")
        found += flaws(page, "fleet")
    assert not found


def test_a_weeks_slide_has_no_label_on_another_and_a_flaw_would_be_found(page):
    labels = [f"{12 + n // 12} Apr {n % 12 * 2:02d}:00" for n in range(84)]
    series = {f"Chenopodiaceae {n}": [1500.0] * 84 for n in range(12)}
    page.set_content(sheet("", [over_time(labels, series, [18_000] * 84, "grains/m³")]))
    assert not flaws(page, "week")
    page.add_style_tag(content=".chart .tick.x { font-size: 60px }")
    assert {flaw.split(":")[0] for flaw in page.evaluate(FLAWS)} >= {"outside", "overprinted"}
