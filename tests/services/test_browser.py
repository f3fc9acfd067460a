from browsing import fits
from playwright.sync_api import expect
from scenes import ODD_NAME, run, simulated, tape_with

from edgepollen.config import WebSettings
from edgepollen.pictures.files import write_picture
from edgepollen.station.station import Station
from edgepollen.web.server import serving


def test_review_teach_and_see_the_names_on_a_phone(page, tmp_path):
    settings, simulator = simulated(
        tmp_path, lambda _: {"poaceae": 14, "ambrosia": 24}, station__min_coverage=0.1
    )
    with Station(settings) as station, serving(tmp_path / "state", WebSettings(port=0)) as address:
        cycles = station.run(simulator.instrument(), 7)
        for _ in range(5):
            next(cycles)
        page.goto(address + "review")
        assert fits(page, "review")
        largest = page.locator(".group", has_text="Unnamed, group 1")
        largest.get_by_role("button", name="Select all").click()
        page.get_by_placeholder("Name").fill(ODD_NAME)
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text(f"marked as {ODD_NAME}")

        for key in ("ArrowRight", "Space", "x"):
            page.keyboard.press(key)
        expect(page.get_by_role("status")).to_have_text("1 marked as not pollen.")
        page.keyboard.press("u")
        expect(page.get_by_role("status")).to_have_text("Undone: marking 1 grain as not pollen.")
        largest.locator(".grain").first.focus()
        for key in ("a", "n", *"grass", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_role("status")).to_contain_text("marked as grass")

        page.get_by_role("navigation").get_by_text("Teach").click()
        page.get_by_role("button", name="Teach").click()
        expect(page.get_by_role("status")).to_contain_text("Taught 2 taxa")
        assert fits(page, "teach")
        assert {taxon for m in cycles for taxon in m.taxa} - {"unknown"} == {ODD_NAME, "grass"}

        page.get_by_role("link", name="History").click()
        expect(page.locator(".legend").last).to_contain_text("no measurement")
        assert fits(page, "history")
        with page.expect_download() as download:
            page.get_by_role("link", name="CSV").first.click()
        assert ODD_NAME in download.value.path().read_text()
        page.get_by_role("link", name="Now").click()
        assert fits(page, "now")
        page.get_by_role("link", name=ODD_NAME).first.click()
        expect(page.locator(".grain img").first).to_be_visible()
        assert page.locator("b").count() == 0


def test_the_results_of_analyze_are_reviewed_the_same_way(page, tmp_path, rng):
    write_picture(tmp_path / "a.png", tape_with(["betula"] * 7, rng)[0].picture())
    run("analyze", tmp_path / "a.png", "--out", tmp_path / "out")
    with serving(tmp_path / "out", WebSettings(port=0)) as address:
        page.goto(address)
        page.get_by_role("link", name="Pictures").click()
        page.get_by_role("link", name="a.png").click()
        expect(page.locator(".frame rect")).to_have_count(7)
        page.get_by_role("button", name="Select all").first.click()
        page.get_by_placeholder("Name").fill("birch")
        page.get_by_role("button", name="Name 7").click()
        expect(page.get_by_role("status")).to_contain_text("7 marked")
        page.goto(address + "teach")
        page.get_by_role("button", name="Teach").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        download.value.save_as(tmp_path / "mine.pack")
    assert {
        g["best"]
        for g in run(
            "analyze", tmp_path / "a.png", "--taxa", tmp_path / "mine.pack", "--json"
        ).lines[0]["grains"]
    } == {"birch"}
