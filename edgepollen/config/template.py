"""The commented station file that `init` writes."""

import json
from pathlib import Path

import msgspec

from edgepollen.errors import SettingError
from edgepollen.records import StationName

from .schema import Settings, meta_of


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


def write_station_file(
    station_file: Path, name: str = "roof-1", source: str = "picamera2", mode: str = "optical"
) -> None:
    """Write a new file for the station `name`, with this `camera.source` and `optics.mode`."""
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
