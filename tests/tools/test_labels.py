import json
from pathlib import Path

import numpy as np
import pytest
from edgepollen_tools.data.labels import Labels, add_labels, labelled_pictures, read_labels
from edgepollen_tools.paired.tiles import cut_tiles, is_usable, read_crops, split_of
from pycocotools.coco import COCO
from scenes import ODD_NAME

from edgepollen.errors import SettingError
from edgepollen.pictures.files import write_picture

BOXES = np.array([[10, 20, 40, 44], [50, 60, 80, 90]])


def labelled(folder, names, form="yolo"):
    for name in names:
        write_picture(folder / f"images/{name}.png", np.full((100, 300, 3), 150, np.uint8))
    labels = Labels.of(BOXES, [ODD_NAME, ".."], (300, 100))
    add_labels(folder, [(Path(f"{name}.png"), (300, 100), labels) for name in names], form)


@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_labels_come_back_as_written_and_more_can_be_added(tmp_path, form):
    labelled(tmp_path, ["a.1", "deep/b"], form)
    add_labels(tmp_path, [(Path("c.png"), (9, 9), Labels.of([1, 1, 5, 5], ["!first"], (9, 9)))])
    labels = read_labels(tmp_path)
    assert labels["c"].taxa.tolist() == ["!first"]
    for name in ("a.1", "deep/b"):
        assert np.allclose(labels[name].boxes((300, 100)), BOXES, atol=0.01)
        assert labels[name].taxa.tolist() == [ODD_NAME, ".."]
    if form == "coco":
        assert COCO(tmp_path / "annotations.json").anns[1]["bbox"] == [10, 20, 30, 24]


@pytest.mark.parametrize(
    "line",
    ["0 0.5 0.5 0.1", "0 150 50 10 10", "0 0,5 0,5 0,1 0,1", "2 .5 .5 .1 .1", "inf .5 .5 .1 .1"],
)
def test_a_bad_line_is_named_by_file_and_line(tmp_path, line):
    labelled(tmp_path, ["a"])
    (tmp_path / "labels/a.txt").write_text(f"\ufeff0 0.5 0.5 0.1 0.1\r\n\r\n{line}\r\n")
    with pytest.raises(SettingError, match=r"a\.txt, line 3"):
        read_labels(tmp_path)


def test_other_tools_exports_are_read_and_doubtful_folders_refused(tmp_path):
    labelled(tmp_path, ["a"])
    (tmp_path / "labels/classes.txt").unlink()
    (tmp_path / "data.yaml").write_text("names:\n  0: no\n  1: birch\n")
    assert sorted(read_labels(tmp_path)["a"].taxa) == ["birch", "no"]
    coco = {
        "images": [{"id": 0, "file_name": "images\\b.png", "width": 300, "height": 100}],
        "annotations": [{"image_id": 0, "category_id": 0, "bbox": [1, 2, 3, 4]}],
        "categories": [{"id": 0, "name": "birch"}],
    }
    (tmp_path / "result.json").write_text(json.dumps(coco))
    with pytest.raises(SettingError, match="keep the ones that you mean"):
        read_labels(tmp_path)
    (tmp_path / "labels/a.txt").unlink()
    with pytest.raises(SettingError, match="labels for b, but no such picture"):
        labelled_pictures(tmp_path)


def test_no_slide_is_in_two_parts(tmp_path):
    parts = list(split_of(map(str, range(100))).values())
    assert [parts.count(part) for part in ("train", "val", "test")] == [70, 15, 15]
    labelled(tmp_path / "in", [f"slide{n}/field{m}" for n in range(7) for m in range(2)])
    counts = cut_tiles(tmp_path / "in", tmp_path / "out", 96)
    homes = {tuple(name.split("/")[:2]) for name in labelled_pictures(tmp_path / "out")}
    assert len(homes) == len({slide for _, slide in homes}) == 7
    assert counts["crops/train"] == 20
    assert counts["backgrounds/test"] > 0
    assert {taxon for _, taxon in read_crops(tmp_path / "out", "val")} == {ODD_NAME, ".."}


def test_blackened_cut_and_lopsided_crops_are_dropped():
    picture = np.full((100, 100, 3), 90, np.uint8)
    picture[:, 70:] = 0
    boxes = [[10, 10, 50, 30], [10, 10, 52, 30], [50, 10, 80, 40], [0, 10, 20, 30]]
    assert [is_usable(picture, np.array(box)) for box in boxes] == [True, False, False, False]
