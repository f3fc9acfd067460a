from collections import Counter

import numpy as np
import pytest
from edgepollen_tools.evaluate.seasons import CASTS, counts_trial, real_pool, sums_trial
from edgepollen_tools.tune import tuning
from edgepollen_tools.tune.grains import held_out, read_corrected
from scenes import ROOT, run, tape_with

from edgepollen.pictures.files import write_picture
from edgepollen.records import Grains, column
from edgepollen.storage.frames import Frame
from edgepollen.storage.pictures import EncodedFrame, with_jpeg_crops
from edgepollen.storage.store import Store
from edgepollen.taxa.pack import load_pack
from edgepollen.vision.backbone import Backbone
from edgepollen.vision.crops import cut
from edgepollen.workflows.analyzer import Analyzer
from edgepollen.workflows.review import name_grains
from edgepollen.workflows.teaching import teach_folders

TAXA = ["betula", "poaceae", "ambrosia"] * 4


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    """A lab that calls the drawn ragweed dust, which the shipped verifier takes for pollen."""
    home, rng = tmp_path_factory.mktemp("lab"), np.random.default_rng(0)
    with Store(home) as store:
        for _ in range(15):
            tape, boxes = tape_with(TAXA, rng)
            crops = column([cut(picture := tape.picture(), box) for box in boxes])
            grains = with_jpeg_crops(Grains(boxes, np.ones(len(boxes)), crops=crops))
            frame = store.frames.put(Frame(), EncodedFrame.of((640, 480), picture, grains), "m")
            numbers = [grain.grain for grain in store.grains.of_frame(frame)]
            for first, name in enumerate(("betula", "poaceae", "dust")):
                name_grains(store, numbers[first::3], name)
    return home


def test_whole_frames_are_held_out_with_a_share_of_each_taxon(corrected, rng):
    rest, test = held_out(read_corrected([corrected], "optical").grains, 0.2, rng)
    assert not {grain.frame for grain in rest} & {grain.frame for grain in test}
    assert set(Counter(grain.example.taxon for grain in test).values()) == {12}


def test_one_pack_carries_its_networks_to_the_device(corrected, tmp_path, rng, monkeypatch):
    """To save minutes, the shipped backbone stands in for a tuned one."""
    pack, same = tmp_path / "tuned.pack", (ROOT / "models/backbone-optical.tflite").read_bytes()
    monkeypatch.setattr(tuning, "tuned_backbone", lambda *_: same)
    grains = read_corrected([corrected], "optical")
    done = tuning.tune(grains, pack, ROOT / "checkpoints", tmp_path, steps=200)
    trials = {trial.network: vars(trial) for trial in done}
    verifier = trials["verifier"]
    assert verifier["after"]["others_refused"] > verifier["before"]["others_refused"]
    assert load_pack(pack).networks.keys() == {name for name in trials if trials[name]["kept"]}
    assert Analyzer(pack).detector.verifier.id != Analyzer().detector.verifier.id
    teach_folders(None, tmp_path / "more.pack", extend=pack)
    assert load_pack(tmp_path / "more.pack").networks == load_pack(pack).networks
    write_picture(tmp_path / "a.png", tape_with(TAXA, rng)[0].picture())
    grains = run("analyze", tmp_path / "a.png", "--taxa", pack, "--json").lines[0]["grains"]
    assert {"betula", "poaceae"} <= {grain["taxon"] for grain in grains}


def test_a_worse_backbone_is_refused(data, tmp_path, monkeypatch):
    """The one for holograms stands in for a training that went wrong."""
    worse = (ROOT / "models/backbone-hologram.tflite").read_bytes()
    monkeypatch.setattr(tuning, "tuned_backbone", lambda *_: worse)
    crops = read_corrected([data / "polen23e"], "optical")
    with pytest.raises(tuning.WorseError) as refusal:
        tuning.tune(crops, tmp_path / "a.pack", ROOT / "checkpoints", tmp_path)
    assert not refusal.value.trials[0].kept
    assert not (tmp_path / "a.pack").exists()


def test_counts_alone_teach_real_crops_nearly_as_well_as_names(data):
    found = counts_trial(data, CASTS["pollen13k"], 2015, Backbone(), dirty=False)
    assert found["from_counts"]["accuracy"] > found["with_every_name"]["accuracy"] - 0.03


def test_a_seasons_sums_and_intervals_hold_on_real_crops(data):
    found = sums_trial(data, real_pool(data, CASTS["pollen13k"], Backbone()), 2014)["by_the_mix"]
    figures = {name: int(figure[:-1]) for name, figure in found.items()}
    assert figures.pop("days covered") >= 90
    assert max(map(abs, figures.values())) <= 15
