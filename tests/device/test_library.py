"""Python gives what the command gives."""

import json

import msgspec
import numpy as np
import pytest
import tifffile
from scenes import START, run, tape_with

import edgepollen
from edgepollen import Analyzer, HologramLens, Optics, OpticsSettings, Options
from edgepollen.errors import PictureError
from edgepollen.pictures.files import write_picture
from edgepollen.taxa.pack import load_pack
from edgepollen.vision.crops import cut

SCALE = OpticsSettings(um_per_px=0.5)
CALIBRATED = {"imagej": True, "resolution": (2, 2)}
FILES = ["a.jpg", "grey.png", "deep.png", "scaled.tif", "planes.tif", "tiled.tif"]


def plain(value):
    return json.loads(json.dumps(msgspec.to_builtins(value, enc_hook=str)))


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    home, rng = tmp_path_factory.mktemp("desk"), np.random.default_rng(2)
    picture = tape_with(["betula", "poaceae"] * 3, rng, shape=(320, 480))[0].picture()
    grey = picture[..., 1]
    planes = np.stack([grey // 2 + 100, grey, grey // 2 + 100])
    write_picture(home / "a.jpg", picture)
    write_picture(home / "grey.png", grey)
    write_picture(home / "deep.png", grey.astype(np.uint16) * 16)
    tifffile.imwrite(home / "scaled.tif", grey, metadata={"unit": "um"}, **CALIBRATED)
    about = {"unit": "um", "axes": "ZYX"}
    tifffile.imwrite(home / "planes.tif", planes, metadata=about, **CALIBRATED)
    tifffile.imwrite(home / "tiled.tif", picture, tile=(128, 128))
    for number, plane in enumerate(planes):
        write_picture(home / f"stack/{number}.png", plane)
    hologram = tape_with(["betula"] * 6, rng, optics=Optics(450, 1.4))[0]
    write_picture(home / "hologram.png", hologram.picture())
    for taxon in ("betula", "poaceae"):
        tape, boxes = tape_with([taxon] * 5, rng)
        for number, box in enumerate(boxes):
            write_picture(home / f"crops/{taxon}/{number}.png", cut(tape.picture(), box))
    return home


@pytest.mark.parametrize("kind", ["files", "stack", "hologram"])
def test_analyze_agrees_for_every_kind_of_input(desk, tmp_path, drawn_pack, kind):
    hologram = OpticsSettings("hologram", wavelength_nm=450, pixel_um=1.4)
    names, flags, options = {
        "files": (FILES, ["--taxa", drawn_pack], Options(drawn_pack)),
        "stack": (["stack"], ["--stack", "--um-per-px", 0.5], Options(optics=SCALE)),
        "hologram": (
            ["hologram.png"],
            ["--mode", "hologram", "--wavelength-nm", 450, "--pixel-um", 1.4],
            Options(optics=hologram),
        ),
    }[kind]
    paths, stack = [desk / name for name in names], kind == "stack"
    printed = [
        {"z_mm": None} | line
        for line in run("analyze", *paths, *flags, "--measure", "--json").lines
    ]
    assert len(printed) == len(paths)
    for out in (None, tmp_path, tmp_path):  # found, stored, and recalled
        results = edgepollen.analyze_files(paths, options, out=out, stack=stack, measure=True)
        assert plain(list(results)) == printed

    analyzer = Analyzer(options.taxa, mode=options.optics.mode)
    lens = HologramLens(Optics(450, 1.4)) if kind == "hologram" else None
    for path, line in zip(paths, printed, strict=True):
        grains = analyzer.analyze(path, options.optics.um_per_px, stack=stack, lens=lens)
        assert len(grains) >= 4
        assert grains.boxes == pytest.approx(np.array([g["box"] for g in line["grains"]]), abs=0.06)
        assert (grains.diameter_um is None) == (line["um_per_px"] is None)


def test_slide_and_honey_write_the_same_reports(desk, tmp_path, drawn_pack):
    frame, options = desk / "a.jpg", Options(drawn_pack, optics=SCALE)
    flags = ["--taxa", drawn_pack, "--um-per-px", 0.5, "--out", tmp_path / "command"]
    run("honey", frame, *flags)
    run("slide", frame, "--start", START.isoformat(), "--timezone", "UTC", *flags)
    edgepollen.read_honey([frame], options, tmp_path / "python")
    edgepollen.read_slide([frame], edgepollen.Trap(START), options, tmp_path / "python")
    for name in ("honey.csv", "honey.html", "slide.csv", "slide.html"):
        assert (tmp_path / "python" / name).read_text() == (tmp_path / "command" / name).read_text()


def test_teach_and_classify_agree(desk, tmp_path):
    own, commands = tmp_path / "a.pack", tmp_path / "b.pack"
    report = edgepollen.teach_folders(desk / "crops", own)
    (line,) = run("teach", desk / "crops", "--out", commands, "--json").lines
    assert (line["accuracy"], load_pack(commands).id) == (report.accuracy, load_pack(own).id)
    printed = run("classify", desk / "crops", "--taxa", own, "--json").lines
    named = edgepollen.classify_files([desk / "crops"], own)
    assert [(str(p), name.taxon) for p, name in named] == [(x["file"], x["taxon"]) for x in printed]


def test_without_an_observer_a_bad_file_is_an_error(tmp_path):
    (tmp_path / "a.png").write_bytes(b"broken")
    with pytest.raises(PictureError, match=r"a\.png"):
        list(edgepollen.analyze_files([tmp_path]))
