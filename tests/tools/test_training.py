import numpy as np
import pytest
import torch
from edgepollen_tools.data.augmentation import varied_crop
from edgepollen_tools.data.composites import optical_scene, training_stock
from edgepollen_tools.train.backbone import Embedding, train_backbone, usual_stages
from edgepollen_tools.train.detector import narrow_yolo, train_detector
from edgepollen_tools.train.loop import fit
from torch import nn


def test_a_run_that_resumes_equals_one_that_never_stopped(tmp_path):
    def trained(name, stop=None):
        torch.manual_seed(0)
        model = nn.Linear(3, 1)

        def loss_fn(step, rng):
            if step == stop:
                raise KeyboardInterrupt
            return (
                (model(torch.tensor(rng.random((4, 3)), dtype=torch.float32)) - 1).square().mean()
            )

        fit(model, loss_fn, steps=150, rate=0.01, seed=1, checkpoint=tmp_path / name)
        return model.weight

    with pytest.raises(KeyboardInterrupt):
        trained("b.ckpt", stop=120)
    assert torch.equal(trained("a.ckpt"), trained("b.ckpt"))


def test_the_detector_trains_on_seeded_scenes(data, tmp_path):
    stock = training_stock(data, 0)
    first, again = (optical_scene(stock, 96, np.random.default_rng(4)) for _ in range(2))
    assert np.array_equal(first[0], again[0])
    model = narrow_yolo(0.125)
    before = model.model[0].conv.weight.clone()
    saved = train_detector(
        model, lambda rng: optical_scene(stock, 96, rng), steps=3, rate=1e-3, seed=0, work=tmp_path
    )
    assert not torch.equal(
        torch.load(saved, weights_only=False)["model"].model[0].conv.weight, before
    )


def test_mobilenetv3_trains_in_float_and_with_rounding(tmp_path):
    embedding = Embedding("mobilenetv3_small_050", 64, pretrained=False)
    squares = [np.full((64, 64, 3), level, np.uint8) for level in (40, 220)]
    train_backbone(
        embedding,
        squares,
        ["dark", "light"],
        usual_stages(varied_crop, 7, 1e-3),
        seed=0,
        work=tmp_path,
    )
    again = Embedding.of(torch.load(embedding.save(tmp_path / "b.pt")))
    assert torch.allclose(again(ones := torch.ones(1, 3, 64, 64)), embedding(ones), atol=1e-5)
    assert sorted(path.name for path in tmp_path.glob("*.ckpt")) == ["float.ckpt", "rounded.ckpt"]
