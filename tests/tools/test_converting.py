"""Users' own networks, trained here for a few steps, through `convert` and onto the device."""

import numpy as np
import pytest
import timm
import torch
import torchvision
from edgepollen_tools.convert.checkpoints import classifier_of, read_checkpoint
from edgepollen_tools.convert.conversion import convert_classifier
from edgepollen_tools.train.loop import as_batch, fit
from scenes import TOOLS, replay_frames, run, station_file
from torch import nn
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel, yaml_model_load

from edgepollen.errors import ModelError
from edgepollen.pictures.files import write_picture
from edgepollen.pictures.pixels import resized
from edgepollen.simulation.tape import TapeInView
from edgepollen.vision.crops import cut
from edgepollen.vision.network import Description

TAXA = ("pinus", "poaceae")
torch.set_num_threads(1)


def scene(rng):
    tape, kinds = TapeInView((128, 128), 1.3, rng), rng.integers(2, size=2)
    boxes = np.array(
        [
            tape.add_grain(TAXA[kind], rng.uniform(26, 38, 2) + 64 * np.array([i, rng.integers(2)]))
            for i, kind in enumerate(kinds)
        ]
    )
    return tape.picture(), np.c_[
        kinds, (boxes[:, :2] + boxes[:, 2:]) / 256, (boxes[:, 2:] - boxes[:, :2]) / 128
    ]


def test_a_yolov8_with_its_own_classes_converts_and_names_grains_in_analyze_and_run(tmp_path, rng):
    torch.manual_seed(0)
    model = DetectionModel(
        yaml_model_load("yolov8n.yaml") | {"scales": {"n": [0.33, 0.125, 1024]}},
        nc=2,
        verbose=False,
    )
    model.names, model.args = dict(enumerate(TAXA)), get_cfg()

    def loss_fn(_step, chance):
        pictures, labels = zip(*(scene(chance) for _ in range(8)), strict=True)
        rows = torch.tensor(np.concatenate(labels), dtype=torch.float32)
        return model.loss(
            {
                "img": as_batch(list(pictures)),
                "batch_idx": torch.arange(8).repeat_interleave(2),
                "cls": rows[:, 0],
                "bboxes": rows[:, 1:],
            }
        )[0].sum()

    fit(model, loss_fn, steps=350, rate=5e-3, seed=0, checkpoint=tmp_path / "run.ckpt")
    model.criterion = None
    torch.save(
        {"model": None, "ema": model.half(), "train_args": {"imgsz": 128}}, tmp_path / "mine.pt"
    )
    (tmp_path / "labels").mkdir()
    for number in range(24):
        picture, labels = scene(rng)
        write_picture(tmp_path / f"images/{number}.png", picture)
        np.savetxt(tmp_path / f"labels/{number}.txt", labels)
    ran = run(
        "convert", tmp_path / "mine.pt", "--data", tmp_path / "images", "--json", program=TOOLS
    )
    (report,) = ran.lines
    assert (report["measure"], report["int8"] > 0.85, report["outside_xnnpack"]) == (
        "mAP50",
        True,
        {},
    )

    tape = TapeInView((300, 1300), 1.3, rng)
    for i in range(10):
        tape.add_grain(TAXA[i % 2], np.array([80 + 125 * i, 150]))
    write_picture(tmp_path / "frames/0.png", TapeInView((300, 1300), 1.3, rng).picture())
    write_picture(tmp_path / "frames/1.png", tape.picture())
    grains = run(
        "analyze", tmp_path / "frames/1.png", "--detector", report["file"], "--json"
    ).lines[0]["grains"]
    assert [g["taxon"] for g in sorted(grains, key=lambda g: g["box"])] == list(TAXA * 5)
    (line,) = run(
        "run",
        station_file(tmp_path, models__detector="mine.tflite", optics__um_per_px=1.3),
        "--json",
    ).lines
    assert {taxon: count["count"] for taxon, count in line["taxa"].items()} == {
        "pinus": 5,
        "poaceae": 5,
    }


def crops(count, rng):
    for number in range(count):
        tape, taxon = TapeInView((170, 170), rng.uniform(0.5, 1), rng), TAXA[number // 2 % 2]
        box = tape.add_grain(taxon, np.array([85, 85]))
        yield cut(tape.picture(), box), taxon


def test_a_mobilenetv3_converts_and_serves_as_a_pack(tmp_path, rng):
    torch.manual_seed(0)
    net = timm.create_model("mobilenetv3_large_100", num_classes=2)
    whole = classifier_of(net, None)

    def loss_fn(_step, chance):
        pictures, taxa = zip(*crops(16, chance), strict=True)
        return nn.functional.cross_entropy(
            whole(as_batch([resized(p, 64, 64) for p in pictures])),
            torch.tensor([TAXA.index(t) for t in taxa]),
        )

    fit(whole, loss_fn, steps=80, rate=2e-3, seed=0, checkpoint=tmp_path / "run.ckpt")
    torch.save({"state_dict": net.state_dict()}, tmp_path / "mine.pth")
    for number, (crop, taxon) in enumerate(crops(40, rng)):
        write_picture(tmp_path / f"crops/{taxon}/{number}.png", crop)
    (report,) = run(
        "convert",
        tmp_path / "mine.pth",
        "--data",
        tmp_path / "crops",
        "--image-px",
        64,
        "--json",
        program=TOOLS,
    ).lines
    assert (report["int8"], report["outside_xnnpack"]) == (1, {})
    assert {
        line["taxon"]
        for line in run(
            "classify", tmp_path / "crops/pinus", "--taxa", report["file"], "--json"
        ).lines
    } == {"pinus"}
    replay_frames(tmp_path, [3], rng, "poaceae")
    (line,) = run("run", station_file(tmp_path, models__taxa="mine.tflite"), "--json").lines
    assert (line["named"], sum(count["count"] for count in line["taxa"].values())) == (
        list(TAXA),
        3,
    )


class Brittle(nn.Module):
    """Its one useful feature is far smaller than its neighbour, so that int8 rounds it away."""

    def __init__(self):
        super().__init__()
        self.features, self.head = nn.Conv2d(3, 2, 1), nn.Linear(2, 2)
        self.features.weight.data = torch.tensor([[1e4, 0, 0], [0, 1.0, 0]]).view(2, 3, 1, 1)
        self.features.bias.data = torch.zeros(2)
        self.head.weight.data, self.head.bias.data = (
            torch.tensor([[0, -9.0], [0, 9.0]]),
            torch.tensor([4.5, -4.5]),
        )

    def forward(self, pictures):
        return self.head(self.features(pictures).relu().mean((2, 3)))


def test_a_model_that_quantizing_has_ruined_is_refused(tmp_path):
    examples = [
        (np.full((32, 32, 3), level, np.uint8), name)
        for level, name in [(60, "dark")] * 6 + [(200, "light")] * 6
    ]
    with pytest.raises(ModelError, match=r"ruined this model: accuracy falls from 1\.000"):
        convert_classifier(
            Brittle(),
            examples,
            Description(1, "classifier", names=("dark", "light")),
            32,
            tmp_path / "a.tflite",
        )
    assert not (tmp_path / "a.tflite").exists()


def test_torchvisions_weights_are_recognised():
    net = torchvision.models.mobilenet_v3_small(num_classes=7)
    assert type(classifier_of(net.state_dict(), None).net) is type(net)


class Busybody:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_a_checkpoint_cannot_run_code(tmp_path):
    torch.save({"model": Busybody(str(tmp_path / "touched"))}, tmp_path / "a.pt")
    with pytest.raises(ModelError, match=r"a\.pt: not a PyTorch checkpoint"):
        read_checkpoint(tmp_path / "a.pt")
    assert not (tmp_path / "touched").exists()
