"""A real Home Assistant, in its own Python: each line on standard input gets one of JSON back.

Arguments: its folder, a free port, and the broker's port. It talks to loopback only.
"""

import asyncio
import json
import logging
import sys
from unittest.mock import AsyncMock

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.components import http
from homeassistant.helpers import device_registry
from homeassistant.setup import async_setup_component


async def started(folder, port, broker):
    http.async_get_source_ip = AsyncMock(return_value="127.0.0.1")
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    config = {"http": {"server_host": "127.0.0.1", "server_port": int(port)}}
    for domain in ("homeassistant", "http", "persistent_notification"):
        assert await async_setup_component(hass, domain, config), domain
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        data={"broker": "127.0.0.1", "port": int(broker)},
        options={},
        version=2,
        minor_version=1,
        title="",
        source="user",
        unique_id=None,
        discovery_keys={},
        subentries_data=None,
    )
    await hass.config_entries.async_add(entry)
    await hass.async_start()
    return hass, entry


async def main():
    hass, entry = await started(*sys.argv[1:])
    told = []
    hass.bus.async_listen("call_service", lambda e: told.append(e.data["service_data"]["message"]))
    while line := await asyncio.to_thread(sys.stdin.readline):
        request = json.loads(line)
        if request.get("reload"):
            assert await hass.config_entries.async_reload(entry.entry_id)
        if automation := request.get("automation"):
            assert await async_setup_component(hass, "automation", {"automation": [automation]})
        devices = device_registry.async_get(hass).devices.values()
        answer = {
            "states": {state.entity_id: state.state for state in hass.states.async_all()},
            "devices": [device.name for device in devices],
            "told": told,
        }
        print(json.dumps(answer), flush=True)
    await hass.async_stop()


logging.basicConfig(level=logging.WARNING)
asyncio.run(main())
