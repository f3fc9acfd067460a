"""Boxes and names go to QuPath, COCO and YOLO, and come back whole."""

import json
import shutil

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scenes import ODD_NAME, run, tape_with

import edgepollen
from edgepollen import Editor, OpticsSettings, Options, Store, Taxon, export_labels, import_labels
from edgepollen.errors import EdgepollenError
from edgepollen.pictures.files import read_picture, write_picture
from edgepollen.taxa.pack import load_pack
from edgepollen.workflows.label_import import Imported

SCALE = OpticsSettings(um_per_px=0.5)


@pytest.fixture(scope="module")
def original(tmp_path_factory, drawn_pack):
    """`plain` has no pack and no correction; `corrected` has a pack, and one of each kind."""
    home, rng = tmp_path_factory.mktemp("exchange"), np.random.default_rng(4)
    for name in ("one/a.png", "two/a.png"):
        write_picture(home / "in" / name, tape_with(["betula"] * 5, rng, (240, 640))[0].picture())
    for out, pack in (("plain", None), ("corrected", drawn_pack)):
        list(edgepollen.analyze_files([home / "in"], Options(pack, optics=SCALE), out=home / out))
    with Store(home / "corrected") as store:
        editor = Editor(store)
        a, b, c, d, _ = (grain for grain in store.grains.of_frame(1) if grain.counts)
        editor.describe(Taxon("soot", pollen=False))
        editor.name([a.grain], "soot")
        editor.move(b.grain, np.add(b.box, 3.25))
        editor.delete([c.grain])
        editor.confirm([d.grain])
        editor.add(2, (300.5, 170, 340, 215), ODD_NAME)
    return home


@pytest.fixture
def stores(original, tmp_path):
    with (
        Store(shutil.copytree(original / "plain", tmp_path / "plain")) as plain,
        Store(shutil.copytree(original / "corrected", tmp_path / "corrected")) as corrected,
    ):
        yield plain, corrected


def content(store):
    grains = [g for frame in (1, 2) for g in store.grains.of_frame(frame) if g.counts or g.label]
    grains.sort(key=lambda grain: (grain.frame, grain.x0))
    return (
        [(grain.frame, grain.name, grain.counts) for grain in grains],
        pytest.approx([side for grain in grains for side in grain.box], abs=0.011),
        [bool(grain.label) for grain in grains],
    )


@pytest.mark.parametrize("format", ["qupath", "coco", "yolo"])
def test_a_round_trip_changes_nothing_and_carries_every_correction(stores, tmp_path, format):
    (plain, corrected), out = stores, tmp_path / "labels"
    before, (names, boxes, checked) = content(plain), content(corrected)
    assert export_labels(corrected, format, out) >= 10
    assert import_labels(corrected, [out]) == Imported(pictures=2)
    done = import_labels(plain, [out])
    assert (done.added, done.moved, done.deleted) == (1, 1, 1)
    assert (content(plain)[0], content(plain)[1].expected) == (names, boxes)
    assert format == "yolo" or content(plain)[2] == checked  # YOLO cannot say who named a grain
    assert Editor(plain).undo().message == "Undone: importing labels."
    assert (content(plain)[0], content(plain)[1].expected) == before[:2]


def test_pycocotools_reads_our_coco_and_finds_our_boxes_in_it(stores, tmp_path):
    export_labels(stores[1], "coco", tmp_path / "coco")
    truth = COCO(tmp_path / "coco/annotations.json")
    ids = {category["name"]: id for id, category in truth.cats.items()}
    found = [
        [g.frame, g.x0, g.y0, g.x1 - g.x0, g.y1 - g.y0, 1, ids[g.name]]
        for frame in (1, 2)
        for g in stores[1].grains.of_frame(frame)
        if g.label or not g.rejected
    ]
    scores = COCOeval(truth, truth.loadRes(np.array(found)), "bbox")
    scores.evaluate()
    scores.accumulate()
    scores.summarize()
    assert scores.stats[0] == pytest.approx(1)
    assert truth.imgs[2] == {"id": 2, "file_name": "two/a.png", "width": 640, "height": 240}


def test_our_geojson_has_the_members_that_qupath_reads(stores, tmp_path):
    export_labels(stores[1], "qupath", tmp_path / "q")
    collection = json.loads((tmp_path / "q/two/a.png.geojson").read_bytes())
    feature = collection["features"][-1]
    assert (collection["type"], feature["type"]) == ("FeatureCollection", "Feature")
    ring = [[300.5, 170], [340, 170], [340, 215], [300.5, 215], [300.5, 170]]
    assert feature["geometry"] == {"type": "Polygon", "coordinates": [ring]}
    properties = feature["properties"]
    assert (properties["objectType"], properties["classification"]["name"]) == (
        "annotation",
        ODD_NAME,
    )
    assert [type(value) for value in properties["classification"]["color"]] == [int] * 3
    assert {type(value) for value in properties["metadata"].values()} == {str}
    assert properties["measurements"]["Diameter µm"] == pytest.approx(21.125)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_qupaths_own_points_outlines_and_regions_come_in(stores, tmp_path, encoding):
    def feature(kind, coordinates, **properties):
        geometry = {"type": kind, "coordinates": coordinates}
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    plain, triangle = stores[0], [[[100, 160], [140, 160], [120, 200], [100, 160]]]
    Editor(plain).delete([next(g.grain for g in plain.grains.of_frame(2) if g.x0 < 200 < g.x1)])
    inner = feature("Polygon", triangle, classification={"names": ["Pinus", "torn"]})
    features = [
        feature("MultiPoint", [[80, 80], [200, 80]], classification={"name": "Bétula"}),
        feature("Polygon", [[[0, 0], [640, 0], [640, 240], [0, 0]]], childObjects=[inner]),
        feature("LineString", [[0, 0], [9, 9]], measurements={"Length": float("nan")}),
    ]
    (path := tmp_path / "two/a.geojson").parent.mkdir()
    path.write_text(json.dumps(features, ensure_ascii=False), encoding)
    with pytest.raises(EdgepollenError, match="--add"):
        import_labels(plain, [path])
    assert import_labels(plain, [path], delete=False) == Imported(1, added=2, named=1)
    assert edgepollen.read_sample(plain).counts == {"Bétula": 2, "Pinus: torn": 1, "unknown": 8}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "0 0.5 0.5 0.1 0.1", "several pictures"),
        ("b.txt", "0 0.5 0.5 0.1 0.1", "no picture of this name"),
        ("one/a.txt", "0 320 120 40 40", "line 1: give a class"),
        ("one/a.txt", "\r\n3 0.5 0.5 0.1 0.1", "line 2: its class"),
        ("one/a.geojson", '{"features": [', "not JSON"),
        ("one/a.geojson", '{"geometry": {"type": "Point", "coordinates": ["x"]}}', "no pairs"),
        ("one/a.geojson", '{"geometry": {"type": "Point", "coordinates": [900, 5]}}', "outside"),
        (
            "c.json",
            '{"images": [{"id": 1, "file_name": "one\\\\a.png", "width": 64, "height": 24}],'
            ' "categories": []}',
            "another size",
        ),
    ],
)
def test_labels_that_do_not_fit_say_why_and_change_nothing(stores, tmp_path, name, text, cause):
    (path := tmp_path / "given" / name).parent.mkdir(parents=True)
    path.write_text(text)
    with pytest.raises(EdgepollenError, match=cause):
        import_labels(stores[0], [path], delete=True)
    assert stores[0].corrections.next_steps("") == (None, None)


def test_named_crops_teach_and_yolo_has_its_pictures(stores, tmp_path):
    def export(format, *more):
        return run(
            "labels",
            "export",
            "corrected",
            "--format",
            format,
            "--out",
            format,
            *more,
            cwd=tmp_path,
        )

    assert export("crops", "--all", "--json").lines[0]["grains"] >= 10
    assert "is not empty" in export("crops").err
    assert (tmp_path / "crops/-b-Bétula-#=1").is_dir()
    report = edgepollen.teach_folders(tmp_path / "crops", tmp_path / "a.pack")
    assert (load_pack(tmp_path / "a.pack").taxa[0].display, report.too_few["soot"]) == ("Birch", 1)
    assert export_labels(stores[1], "crops", tmp_path / "checked") == 3
    export_labels(stores[1], "yolo", tmp_path / "yolo")
    assert read_picture(tmp_path / "yolo/images/one/a.png.jpg").shape == (240, 640, 3)
