"""Home Assistant's device discovery: a sensor for the total, each taxon and the health."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from edgepollen.records import Taxon
from edgepollen.version import __version__

from .link import topic

BIRTH_TOPIC = "homeassistant/status"
_HEALTH = (
    ("battery_v", "Battery", "V", "voltage"),
    ("temperature_c", "Temperature", "°C", "temperature"),
    ("disk_free_mb", "Free disk", "MB", "data_size"),
    ("tape_left", "Tape left", None, None),
    ("focus_mm", "Focus", "mm", "distance"),
    ("backlog", "Backlog", None, None),
)


def _key(text: str) -> str:
    """Ids allow few characters, and two names must never share one."""
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def discovery(
    station: str, taxa: Iterable[Taxon], period_minutes: float, *, pumped: bool
) -> tuple[str, str]:
    """The topic and the retained message. A gap renders as `None`, which shows as unknown."""
    device = f"edgepollen_{_key(station)}"
    field, unit = ("per_m3", "grains/m³") if pumped else ("per_cm2_day", "grains/cm²/d")
    components: dict[str, dict[str, Any]] = {}

    def sensor(key: str, name: str, leaf: str, expression: str, **more: Any) -> None:
        components[key] = {
            "platform": "sensor",
            "unique_id": f"{device}_{key}",
            "name": name,
            "state_topic": topic(station, leaf),
            "value_template": "{{ " + expression + " }}",
            "expire_after": round(period_minutes * 60 * 3.5) + 300,  # outlasts a low battery's gaps
        } | {option: value for option, value in more.items() if value}

    amount = {
        "unit_of_measurement": unit,
        "state_class": "measurement",
        "icon": "mdi:flower-pollen",
    }
    total = f"(value_json.total or {{}}).get('{field}')"
    sensor("total", "Pollen", "latest", total, **amount)
    for taxon in (taxon for taxon in taxa if taxon.pollen):
        literal = json.dumps(taxon.name, ensure_ascii=False)
        counted = f"value_json.taxa.get({literal}, {{}}).get('{field}', 0)"
        sensor(
            f"taxon_{_key(taxon.name)}",
            taxon.display or taxon.name,
            "latest",
            f"None if {total} is none else {counted}",
            **amount,
        )
    sensor("quality", "Quality", "latest", "value_json.quality", entity_category="diagnostic")
    for key, name, health_unit, kind in _HEALTH:
        options = {
            "unit_of_measurement": health_unit,
            "device_class": kind,
            "state_class": "measurement",
        }
        sensor(key, name, "health", f"value_json.{key}", entity_category="diagnostic", **options)
    message = {
        "device": {
            "identifiers": [device],
            "name": station,
            "model": "edgepollen",
            "sw_version": __version__,
        },
        "origin": {"name": "edgepollen", "sw_version": __version__},
        "components": components,
    }
    return f"homeassistant/device/{device}/config", json.dumps(message)
