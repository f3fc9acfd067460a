"""`edgepollen init`."""

import json
from pathlib import Path

import click
import msgspec

from edgepollen.config import Settings, meta_of
from edgepollen.errors import SettingError
from edgepollen.records import StationName

from .options import FILE, mode_option
from .output import emit, json_option, say


def station_file_text(chosen: dict[str, object]) -> str:
    """Every setting with what it means. Those not in `chosen` are commented out."""
    lines = [
        "# An edgepollen station. Remove the # before a setting to change it.",
        "# Relative paths start at this file.",
    ]
    for section in msgspec.structs.fields(Settings):
        lines += ["", f"# {section.type.__doc__}", f"[{section.name}]"]
        for field in msgspec.structs.fields(section.type):
            meta, key = meta_of(field.type), f"{section.name}.{field.name}"
            value = chosen.get(key, meta.examples[0] if meta.examples else field.default)
            setting = (
                f"{'' if key in chosen else '# '}{field.name} ="
                f" {json.dumps(value, ensure_ascii=False)}"
            )
            lines.append(f"{setting:32}  # {meta.description}")
    return "\n".join(lines) + "\n"


@click.command()
@click.argument("station_file", metavar="[STATION.toml]", type=FILE, default="station.toml")
@click.option(
    "--name", default="roof-1", show_default=True, help="The station's name in MQTT topics."
)
@click.option(
    "--source",
    type=click.Choice(["picamera2", "simulated"]),
    default="picamera2",
    show_default=True,
)
@mode_option
@json_option
def init(station_file: Path, name: str, source: str, mode: str, as_json: bool) -> None:
    """Write a commented station file."""
    try:
        msgspec.convert(name, StationName)
    except msgspec.ValidationError:
        raise SettingError(
            "--name goes into MQTT topics: give up to 100 characters without / + or #"
        ) from None
    chosen: dict[str, object] = {
        "station.name": name,
        "station.state_dir": "state",
        "camera.source": source,
        "optics.mode": mode,
    }
    chosen |= {"sampler.flow_l_min": 3.0, "sampler.minutes": 60, "mqtt.host": "localhost"}
    if mode == "hologram":
        chosen |= {"optics.wavelength_nm": 450, "optics.pixel_um": 1.12}
    elif source == "simulated":
        chosen |= {"optics.um_per_px": 0.5}
    if source == "simulated":
        chosen |= {"sampler.share_in_view": 1.0}
    try:
        with station_file.open("x", encoding="utf-8") as file:
            file.write(station_file_text(chosen))
    except FileExistsError:
        raise SettingError(f"{station_file} exists already; give another name") from None
    (
        emit({"file": station_file})
        if as_json
        else say(f"Wrote {station_file}. Edit it, then: edgepollen doctor {station_file}")
    )
