import struct
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from scenes import run, tape_with

from edgepollen import Analyzer
from edgepollen.errors import PictureError
from edgepollen.optics.micrometer import line_spacing_px
from edgepollen.pictures.files import encoded, find_pictures, read_picture, write_picture
from edgepollen.workflows import findings


@pytest.fixture(scope="module")
def frame():
    return tape_with(["betula", "poaceae", "alnus"] * 2, np.random.default_rng(2))[0].picture()


def test_every_way_of_saving_a_frame_gives_the_count_of_the_clean_one(frame, tmp_path):
    image, wide = Image.fromarray(frame), frame.astype(np.uint16)
    for name in ("a.JPG", "b.png", "c.BMP", "d.webp", "é f.tif"):
        image.save(tmp_path / name)
    for mode in ("L", "P", "RGBA", "LA"):
        image.convert(mode).save(tmp_path / f"{mode}.png")
        image.convert(mode).save(tmp_path / f"{mode}.tiff", compression="tiff_lzw")
    image.convert("CMYK").save(tmp_path / "cmyk.jpg")
    for bits in (12, 16):
        write_picture(tmp_path / f"{bits}.png", wide << (bits - 8))
        tifffile.imwrite(tmp_path / f"{bits}.tif", wide << (bits - 8), tile=(128, 128))
    tifffile.imwrite(
        tmp_path / "planar.tif",
        frame.transpose(2, 0, 1),
        photometric="rgb",
        planarconfig="separate",
    )
    tifffile.imwrite(tmp_path / "white is 0.tif", 255 - frame[..., 1], photometric="miniswhite")
    tifffile.imwrite(tmp_path / "float.tif", frame[..., 1] / 255)
    barred = cv2.putText(
        frame.copy(), "100 um", (400, 430), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (0, 0, 0), 3
    )
    write_picture(tmp_path / "bar.png", cv2.line(barred, (380, 450), (580, 450), (0, 0, 0), 6))
    field = cv2.circle(np.zeros((900, 900, 1), np.uint8), (450, 450), 440, 1, -1)
    write_picture(
        tmp_path / "round.png",
        np.pad(frame, ((210, 210), (130, 130), (0, 0)), constant_values=218) * field,
    )
    for litter in ("Thumbs.db", ".DS_Store", "._a.JPG"):
        (tmp_path / litter).write_bytes(b"\0\5\x16\7")
    ran = run("analyze", tmp_path, "--json")
    assert {line["file"]: len(line.get("grains", ())) for line in ran.lines} == {
        str(p): 6 for p in find_pictures([tmp_path])
    }
    assert (ran.status, len(ran.lines)) == (0, 23)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_a_picture_is_read_as_a_viewer_shows_it(frame, tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(frame[:120, :200]).save(path := tmp_path / f"a{suffix}", exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    assert np.abs(read_picture(path) - shown.astype(int)).mean() < 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp", ".tif"])
def test_half_a_file_is_refused(frame, tmp_path, suffix):
    data = encoded(frame, suffix)
    (path := tmp_path / f"half{suffix}").write_bytes(data[: len(data) // 2])
    with pytest.raises(PictureError, match=r"half.*cut off or damaged"):
        read_picture(path)


def test_each_bad_file_is_named_and_the_others_are_done(frame, tmp_path):
    write_picture(tmp_path / "good.png", frame)
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.png").write_text("hello")
    (tmp_path / "folder").mkdir()
    ran = run(
        "analyze",
        "missing.png",
        "empty.jpg",
        "text.png",
        "folder",
        "good.png",
        "--json",
        cwd=tmp_path,
    )
    causes = ["No such file", "is empty", "not a JPEG", "no pictures"]
    assert all(
        cause in line["error"] and line["file"] in line["error"]
        for cause, line in zip(causes, ran.lines[:4], strict=True)
    )
    assert (ran.status, len(ran.lines[4]["grains"])) == (1, 6)


def test_a_vast_picture_is_refused_from_its_header(tmp_path):
    data = bytearray(encoded(np.zeros((4, 4), np.uint8), ".png"))
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "vast.png").write_bytes(data)
    with pytest.raises(PictureError, match="over the limit"):
        read_picture(tmp_path / "vast.png")


def test_files_come_in_the_order_that_people_number_them(tmp_path):
    for name in ("f10.png", "f2.png", "F1.png"):
        (tmp_path / name).touch()
    assert [p.name for p in find_pictures([tmp_path, tmp_path / "f2.png"])] == [
        "F1.png",
        "f2.png",
        "f10.png",
    ]


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_scan_read_in_parts_gives_the_same_grains(tmp_path, rng, monkeypatch, orientation):
    tape, _ = tape_with(["betula"] * 60, rng, shape=(3700, 290), dust=0)
    tifffile.imwrite(
        tmp_path / "scan.tif",
        tape.picture(),
        tile=(256, 256),
        extratags=[(274, "H", 1, orientation)],
    )
    whole = findings.analyzed(tmp_path / "scan.tif", Analyzer(), 0.5)
    monkeypatch.setattr(findings, "_PART_PIXELS", 1000)
    in_parts = findings.analyzed(tmp_path / "scan.tif", Analyzer(), 0.5)
    assert (len(whole.grains), len(in_parts.grains), whole.size) == (60, 60, in_parts.size)
    assert np.abs(whole.grains.centres[:, None] - in_parts.grains.centres).sum(2).min(1).max() < 8


def test_a_stack_counts_each_grain_once_in_its_sharpest_plane(frame, tmp_path):
    planes = [cv2.GaussianBlur(frame, (0, 0), 6) for _ in range(3)]
    planes[0][:, :260], planes[2][:, 260:] = frame[:, :260], frame[:, 260:]
    tifffile.imwrite(tmp_path / "stack.tif", np.array(planes), photometric="rgb")
    for number, plane in enumerate(planes):
        write_picture(tmp_path / "folder" / f"z{number}.png", plane)
    ran = run(
        "analyze",
        tmp_path / "stack.tif",
        tmp_path / "folder",
        "--stack",
        "--json",
        "--out",
        tmp_path / "out",
    )
    for line in ran.lines:
        assert (
            sorted((g["box"][0] > 260, g["plane"]) for g in line["grains"])
            == [(False, 1)] * 3 + [(True, 3)] * 3
        )
    assert (
        np.abs(read_picture(tmp_path / "out/stack.tif.fused.png") - frame.astype(int)).mean() < 1.5
    )


def test_python_gives_what_the_command_gives_for_a_calibrated_stack(frame, tmp_path):
    planes = [cv2.GaussianBlur(frame, (0, 0), 6) for _ in range(3)]
    planes[0][:, :260], planes[2][:, 260:] = frame[:, :260], frame[:, 260:]
    path, metadata = tmp_path / "a.tif", {"axes": "ZYXS", "unit": "um"}
    tifffile.imwrite(path, np.array(planes), imagej=True, resolution=(2, 2), metadata=metadata)
    grains, printed = Analyzer().analyze(path), run("analyze", path, "--json").lines[0]["grains"]
    assert len(grains) == 6
    assert grains.boxes == pytest.approx(np.array([g["box"] for g in printed]), abs=0.06)
    assert grains.diameter_um == pytest.approx([g["diameter_um"] for g in printed], abs=0.06)


def test_the_size_guard_of_pillow_is_left_to_the_caller(frame, tmp_path):
    write_picture(tmp_path / "a.png", frame)
    program = (
        "from PIL import Image; Image.MAX_IMAGE_PIXELS = 100; import edgepollen;"
        "print(len(edgepollen.Analyzer().analyze('a.png')), Image.MAX_IMAGE_PIXELS)"
    )
    assert run("-c", program, program=[sys.executable], cwd=tmp_path).out.split() == ["6", "100"]


def test_pages_that_show_different_fields_are_no_stack(frame, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([frame, frame[::-1]]), photometric="rgb")
    with pytest.raises(PictureError, match=r"a\.tif: plane 2 shows another field"):
        findings.analyzed(tmp_path / "a.tif", Analyzer())


@pytest.mark.parametrize(
    ("angle", "spacing", "base_line"), [(0, 20.0, False), (7, 36.5, True), (93, 12.3, True)]
)
def test_a_stage_micrometer_gives_the_scale(rng, angle, spacing, base_line):
    ruler = np.full((1600, 1600), 210, np.uint8)
    for line in range(int(1000 / spacing / 2)):
        x = round((300 + 2 * line * spacing) * 16)
        cv2.line(ruler, (x, 700 * 16), (x, (820 if line % 5 else 880) * 16), 40, 4, cv2.LINE_AA, 4)
    if base_line:
        cv2.line(ruler, (300, 700), (1300, 700), 40, 4)
    ruler = cv2.warpAffine(
        ruler, cv2.getRotationMatrix2D((800, 800), angle, 1), (1600, 1600), borderValue=210
    )
    picture = (
        cv2.resize(ruler, (800, 800), interpolation=cv2.INTER_AREA) + rng.normal(0, 3, (800, 800))
    ).astype(np.uint8)
    assert line_spacing_px(picture)[0] == pytest.approx(spacing, rel=0.005)


def test_grains_are_no_micrometer(frame):
    with pytest.raises(PictureError, match="no evenly spaced lines"):
        line_spacing_px(frame)
