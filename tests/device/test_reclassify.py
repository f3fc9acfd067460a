import re
import shutil
from collections import Counter

import pytest
from msgspec import structs
from scenes import run, tape_with, until
from seasons import DAYS

from edgepollen.pictures.files import write_picture
from edgepollen.storage.reclassification import Reclassification
from edgepollen.storage.store import Store
from edgepollen.taxa.namer import PackNamer
from edgepollen.web.app import create_app
from edgepollen.workflows.jobs import last_job
from edgepollen.workflows.reclassify import (
    apply_reclassifying,
    plan_reclassifying,
    undo_reclassifying,
)
from edgepollen.workflows.review import name_grains

OURS = {"X-Edgepollen": "1"}


@pytest.fixture
def store(season, tmp_path):
    shutil.copytree(season[0] / "state", tmp_path / "state")
    with Store(tmp_path / "state") as store:
        store.favour_speed()
        yield store


def payloads(store):
    found = [store.measurements.get(frame.measurement) for frame in store.frames.all()]
    return [structs.replace(m, revision=0) for m in found]


def sums(store):
    return sum(
        (Counter({t: c.count for t, c in m.taxa.items()}) for m in payloads(store)), Counter()
    )


def test_it_shows_the_change_keeps_peoples_names_and_can_be_undone(season, store):
    home, truth, _ = season
    name_grains(store, [first := min(truth)], "mine")
    before, backlog = payloads(store), store.outbox.backlog()
    command = "reclassify", store.folder, "--taxa", home / "season.pack", "--json"
    shown = {line["taxon"]: line["after"] for line in run(*command, "--dry-run").lines[:-1]}
    assert payloads(store) == before
    assert run(*command).lines[-1]["frames_done"] == DAYS
    assert sums(store) == Counter(shown) + Counter(mine=1)
    true = Counter(truth.values())
    for name in ("Betula", "Poaceae", "Pinus"):
        assert shown[name] == pytest.approx(true[name.lower()], rel=0.15)
    assert store.outbox.backlog() == backlog + DAYS
    latest = store.measurements.latest()
    assert (latest.revision, latest.named) == (1, ("Betula", "Pinus", "Poaceae"))
    assert store.grains.get([first])[0].name == "mine"
    assert run("reclassify", store.folder, "--undo").status == 0
    assert payloads(store) == before
    assert run("reclassify", store.folder, "--undo").status == 2


def test_it_goes_on_where_it_was_interrupted(season, store, monkeypatch):
    home, truth, _ = season
    named, name_all = [], PackNamer.name_all

    def counting(self, crops, *more):
        if len(named) > len(truth) / 2 and None not in named:
            named.append(None)
            raise KeyboardInterrupt
        named.extend([1] * len(crops))
        return name_all(self, crops, *more)

    monkeypatch.setattr(PackNamer, "name_all", counting)
    before = payloads(store)
    with pytest.raises(KeyboardInterrupt):
        plan_reclassifying(store, home / "season.pack")
    plan = plan_reclassifying(store, home / "season.pack")
    assert len(named) == len(truth) + 1
    done = next(Reclassification(store.database, plan.pack).apply())
    assert apply_reclassifying(store, plan) == DAYS - len(done)
    assert sums(store).total() == len(truth)
    assert undo_reclassifying(store) == DAYS
    assert payloads(store) == before


def test_grains_whose_crops_are_gone_are_told_of_and_keep_their_names(season, store):
    store.frames.make_room(sum(frame.kept_bytes for frame in store.frames.all()[-5:]))
    before = payloads(store)
    plan = plan_reclassifying(store, season[0] / "season.pack")
    assert plan.grains_without_crops == sum(m.total.count for m in before[:-5])
    apply_reclassifying(store, plan)
    changed = [
        old != new and bool(old.total.count)
        for old, new in zip(before, payloads(store), strict=True)
    ]
    assert changed == [False] * (DAYS - 5) + [True] * 5


def test_review_suggests_what_is_in_season_and_names_nothing(store):
    store.set_site(structs.replace(store.site, timezone="Europe/Berlin"))
    assert re.search(
        "perhaps [a-z ]*pine", create_app(store.folder).test_client().get("/review").text
    )
    assert not sums(store)


def test_a_samples_files_follow(season, tmp_path, rng):
    write_picture(tmp_path / "a.png", tape_with(["betula", "pinus"] * 3, rng)[0].picture())
    run("honey", "a.png", "--um-per-px", 0.5, "--taxa", "cerrado", "--out", "out", cwd=tmp_path)
    assert run("reclassify", "out", "--taxa", season[0] / "season.pack", cwd=tmp_path).status == 0
    assert "Betula,3" in (tmp_path / "out/honey.csv").read_text()
    assert "season.pack" in (tmp_path / "out/honey.html").read_text()
    run("reclassify", "out", "--undo", cwd=tmp_path)
    assert "Betula" not in (tmp_path / "out/honey.csv").read_text()
    assert "season.pack" not in (tmp_path / "out/honey.html").read_text()


def test_the_dashboard_learns_from_an_upload_and_waits_for_a_look(season, store):
    client = create_app(store.folder).test_client()

    def finished(address, **body):
        assert client.post(address, json=body, headers=OURS).status_code == 200
        until(lambda: (job := last_job(store)).result or job.error, 300)
        return client.get("/counts").text

    def uploaded(content):
        client.post("/upload/1/0", data=content, headers=OURS)
        return finished("/counts", upload="1", name="../trap.csv")

    assert "trap.csv: the date 03/04/2027 is ambiguous" in uploaded(b"date,Betula\n03/04/2027,1")
    page = uploaded((season[0] / "trap.csv").read_bytes())
    assert "left out: Ulmus" in page
    assert "In use: no pack" in page
    assert client.get("/counts/0.jpg").data[:2] == b"\xff\xd8"
    assert "In use: the pack from a trap" in finished("/counts/use")
    assert "grains get another name" in finished("/reclassify/plan")
    assert not sums(store)
    assert "Undo the last one" in finished("/reclassify/apply")
    assert sums(store)["Betula"] > 50
