"""A simulated station's set-up: its settings, and a pack for the drawn taxa."""

from pathlib import Path

import numpy as np

from edgepollen.config import (
    CameraSettings,
    ModelSettings,
    MqttSettings,
    OpticsSettings,
    SamplerSettings,
    Settings,
    StationSettings,
)
from edgepollen.instrument.parts import Exposure
from edgepollen.records import Mode
from edgepollen.simulation.air import TAXA
from edgepollen.simulation.tape import TapeInView
from edgepollen.station.imager import Imager
from edgepollen.taxa.descriptions import plain_taxon
from edgepollen.taxa.pack import Example, save_pack
from edgepollen.taxa.reference import DUST_SCORE, as_examples, examples_in
from edgepollen.taxa.teaching import Report, teach
from edgepollen.vision.backbone import Backbone
from edgepollen.workflows.analyzer import Analyzer

_MOST_EXAMPLES = 80  # of a taxon


def demo_settings(mode: Mode, folder: Path, mqtt: MqttSettings) -> Settings:
    """3 L/min for the whole hour, with all of the deposit in view."""
    optics = (
        OpticsSettings(um_per_px=0.5)
        if mode == "optical"
        else OpticsSettings(mode, wavelength_nm=450, pixel_um=1.4)
    )
    return Settings(
        StationSettings("demo", folder, "UTC", min_coverage=0.5),  # its day straddles midnight
        CameraSettings("simulated"),
        optics,
        SamplerSettings(3.0, share_in_view=1.0),
        models=ModelSettings(str(folder / f"drawn-{mode}.pack")),
        mqtt=mqtt,
    )


def teach_drawn_taxa(settings: Settings, tape: TapeInView) -> Report:
    """The way a real station learns: from a reference sample of each plant, and one of dust."""
    imager, backbone = (
        Imager(settings.optics, Analyzer(mode=settings.optics.mode)),
        Backbone(settings.optics.mode),
    )
    examples: list[Example] = []
    taxa, sensor = (*TAXA, plain_taxon("dust")), tape.sensor
    for taxon in taxa:
        tape.clear()
        tape.add_dust(200 if taxon.pollen else 2500)
        for x, y in np.ndindex(7, 5 if taxon.pollen else 0):
            place = (np.array([x, y]) + tape.rng.uniform(0.4, 0.6, 2)) / (7, 5)
            tape.add_grain(taxon.name, place * tape.shape[::-1])
        view = imager.take(lambda: Exposure(tape.picture(), sensor.bayer, sensor.black_level)).view
        imager.analyzer.min_score = None if taxon.pollen else DUST_SCORE
        grains = imager.analyzer.analyze(view)
        grains = examples_in(grains, taxon, backbone).pollen[:_MOST_EXAMPLES]
        examples += as_examples(grains, taxon.name, ["drawn"] * len(grains))
    tape.clear()
    pack, report = teach(examples, {taxon.name: taxon for taxon in taxa}, backbone)
    save_pack(pack, Path(str(settings.models.taxa)))
    return report
