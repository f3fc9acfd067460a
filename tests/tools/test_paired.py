import shutil
import sys

import numpy as np
import pytest
import scipy.linalg
import torch
from edgepollen_tools.paired import gan
from edgepollen_tools.paired.study import load_study
from scenes import TOOLS, run

from edgepollen.errors import SettingError
from edgepollen.pictures.files import write_picture

OPTICS = ("--wavelength-nm", 450, "--pixel-um", 1.4)
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
TINY = """optical = "optical"
holograms = "holograms"
taxa = "cerrado"
um_per_px = 0.6
labels = "coco"
tile_px = 96
detector_steps = 320
classifier_steps = 70
gan_steps = 20
optics = { wavelength_nm = 450, pixel_um = 1.4 }
recipe = [{ synthetic = "gan", ratio = 0.2, grow = 0.25 }]
"""


def test_a_tiny_study_gives_int8_models_and_carries_on_where_it_was(data, tmp_path):
    def paired(*arguments):
        return run("paired", *arguments, "--json", program=TOOLS, cwd=tmp_path / "pairs")

    (tmp_path / "pairs").mkdir()
    paired("simulate", data, "--out", "s", "--slides", 6, "--hologram-px", 560, "--taxa", 2)
    home = tmp_path / "pairs/s"
    (home / "study.toml").write_text(TINY)
    shutil.copy(home / "optical/slide00.jpg", home / "optical/lonely.jpg")
    first = paired("run", home / "study.toml")
    lonely, *_, row = first.lines
    assert (first.status, "no hologram of this name" in lonely["error"]) == (1, True)
    assert row["map50"] > 0.2
    assert row["accuracy"] > 0.5
    assert "not Inception" in row["gan"]["features"]
    assert list((home / "study").glob("gan-*/samples/*.png"))

    models = (
        "--detector",
        home / "study/detector.tflite",
        "--taxa",
        home / "study/classifier.tflite",
    )
    ran = run(
        "analyze", home / "holograms/slide01.png", "--mode", "hologram", *OPTICS, *models, "--json"
    )
    assert len(ran.lines[0]["grains"]) > 5

    made = {file: file.stat().st_mtime_ns for file in (home / "study").glob("*-*/*")}
    assert paired("run", home / "study.toml").lines == first.lines
    assert {file: file.stat().st_mtime_ns for file in (home / "study").glob("*-*/*")} == made

    # The same steps one by one, on raw fringes, and with the forward model.
    assert paired("label", "s/optical", "--out", "s/study/labelled").lines[0]["newly_labelled"] == 0
    paired(
        "carry",
        "s/study/labelled",
        "s/holograms",
        *OPTICS,
        "--raw",
        "--maps",
        "s/study/maps",
        "--out",
        "c",
    )
    real = paired("tile", "c", "--tile-px", 96, "--out", "t").lines[0]["images/train"]
    assert paired("mix", "t", "--ratio", 0.5, "--out", "m").lines[0]["tiles"] == round(real / 2)
    assert "not empty" in paired("tile", "c", "--out", "t").err


def test_two_processes_learn_from_their_own_batches_and_end_with_one_model(tmp_path):
    (tmp_path / "ranks.py").write_text(
        "import pathlib, torch\n"
        "from edgepollen_tools.train.loop import fit\n"
        "from edgepollen_tools.train.distributed import RANK\n"
        "model = torch.nn.Linear(1, 1)\n"
        "extra = lambda: model.weight.square().sum() if RANK else 0  # one gradient in one only\n"
        "loss_fn = lambda step, rng: (model.bias - 2 * RANK).square().sum() + extra()\n"
        "fit(model, loss_fn, steps=250, rate=0.1, seed=0, checkpoint=pathlib.Path('a.ckpt'))\n"
        "pathlib.Path(f'{RANK}.txt').write_text(str(model.bias.item()))\n"
    )
    assert run("ranks.py", program=TORCHRUN, cwd=tmp_path).status == 0
    first, second = (float((tmp_path / f"{rank}.txt").read_text()) for rank in (0, 1))
    assert first == second == pytest.approx(1, abs=0.05)


@pytest.fixture
def tiles(tmp_path, rng):
    for part in ("train", "val"):
        for number in range(8):
            crop = rng.integers(60, 90, (16, 16, 3), np.uint8)
            write_picture(tmp_path / f"t/crops/{part}/pollen/{number}.png", crop)
    return tmp_path / "t"


def test_a_command_under_torchrun_speaks_once(tiles, tmp_path):
    arguments = "paired", "gan", tiles, "--out", tmp_path / "g", "--steps", 6, "--json"
    ran = run("-m", "edgepollen_tools", *arguments, program=TORCHRUN)
    assert [line["best_step"] for line in ran.lines] == [6]


def test_the_gan_stops_when_it_gets_no_better_and_keeps_the_best(tiles, tmp_path, monkeypatch):
    distances = iter([3.0, 1.0, 2.0, 0.5])
    monkeypatch.setattr(gan, "frechet_distance", lambda *_: next(distances))
    monkeypatch.setattr(gan, "_PATIENCE", 1)
    report = gan.train_gan(tiles, tmp_path / "g", 5000, 0)
    assert (report.best_step, report.frechet_distance) == (200, 1.0)
    assert len(list((tmp_path / "g/samples").iterdir())) == 3
    trained = gan.Gan.of(tmp_path / "g")
    everything, scores = trained.drawn(20, 1)
    kept = {grain.tobytes() for grain in trained.best_half(10, 1)}
    assert kept == {everything[i].tobytes() for i in np.argsort(scores)[10:]}
    assert np.mean(everything) == pytest.approx(75, abs=20)
    weights = [m.weight.flatten(1) for m in trained.critic if hasattr(m, "weight")]
    assert [torch.linalg.norm(w, 2).item() for w in weights] == pytest.approx([1] * 4, abs=0.25)


def test_the_frechet_distance_is_the_textbook_one(rng):
    a, b = rng.normal(0, 1, (80, 6)), rng.normal(1, 2, (50, 6)) @ rng.random((6, 6))
    sa, sb = np.cov(a.T), np.cov(b.T)
    wanted = ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(
        sa + sb - 2 * scipy.linalg.sqrtm(sa @ sb)
    )
    assert gan.frechet_distance(a, b) == pytest.approx(wanted.real)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("tile_px", "tilepx", "tilepx"), ("= 96", "= 9", "tile_px"), ("450", "0.45", "wavelength_nm")],
)
def test_a_wrong_setting_is_named(tmp_path, old, new, cause):
    (tmp_path / "study.toml").write_text(TINY.replace(old, new))
    with pytest.raises(SettingError, match=rf"study\.toml: .*{cause}"):
        load_study(tmp_path / "study.toml")
