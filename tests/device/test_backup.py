"""A pack and a backup, downloaded and uploaded in a station's dashboard."""

import http.client
import io
import sqlite3
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from scenes import measurement, simulated

from edgepollen.config import WebSettings
from edgepollen.errors import SettingError
from edgepollen.station.models import Models
from edgepollen.station.station import Station
from edgepollen.storage.identity import station_id
from edgepollen.storage.state import Site
from edgepollen.storage.store import Store
from edgepollen.taxa.pack import load_pack, save_pack
from edgepollen.web.app import create_app
from edgepollen.web.server import serving

OURS = {"X-Edgepollen": "1"}


def upload(folder, address, content, name="valley.pack"):
    client = create_app(folder).test_client()
    for at in range(0, len(content), 190_000):
        client.post(f"/upload/7/{at}", data=content[at : at + 190_000], headers=OURS)
    return client.post(address, json={"upload": "7", "name": name}, headers=OURS)


def download(folder, address):
    with create_app(folder).test_client().get(address) as answer:
        return answer.data


def test_an_uploaded_pack_is_tested_and_the_old_one_returns_if_it_fails(tmp_path, drawn_pack):
    settings, _ = simulated(tmp_path)
    folder, content = settings.station.state_dir, Path(drawn_pack).read_bytes()
    pack = load_pack(Path(drawn_pack), examples=True)
    save_pack(replace(pack, taxa=pack.taxa[1:] + pack.taxa[:1]), tmp_path / "mixed.pack")
    save_pack(replace(pack, examples=pack.examples[::9]), tmp_path / "second.pack")
    with Store(folder) as store:
        models = Models(settings, store)
        assert upload(folder, "/pack", content).status_code == 200
        for bad in ((tmp_path / "mixed.pack").read_bytes(), content[:-99]):
            assert "The old pack stays" in upload(folder, "/pack", bad, "bad.pack").text
        assert (models.refresh().taxa, store.site.in_use) == (pack.taxa, "valley.pack")
        assert download(folder, "/in-use.pack") == content

        upload(folder, "/pack", (tmp_path / "second.pack").read_bytes(), "second.pack")
        assert store.site.in_use == "second.pack"
        Path(store.site.pack).write_bytes(b"torn")
        assert (Models(settings, store).analyzer.taxa, store.site.in_use) == (
            pack.taxa,
            "valley.pack",
        )

        Models(simulated(tmp_path, models__taxa=tmp_path / "second.pack")[0], store)
        assert store.site.pack == str(tmp_path / "second.pack")  # the station file has changed


@pytest.fixture
def old_card(tmp_path):
    with Store(tmp_path / "old") as store:
        store.set_site(Site("roof-1", timezone="UTC"))
        for sequence in range(1, 6):
            store.measurements.write(measurement(sequence))
    return tmp_path / "old"


def test_a_new_card_carries_on_from_a_backup_while_it_runs(old_card, tmp_path, drawn_pack):
    upload(old_card, "/pack", Path(drawn_pack).read_bytes())
    settings, simulator = simulated(tmp_path)
    with Station(settings) as station:
        cycles = station.run(simulator.instrument(), 2)
        first = next(cycles)
        assert (
            upload(tmp_path / "state", "/backup", download(old_card, "/backup.zip")).status_code
            == 200
        )
        second = next(cycles)
        assert station.store.measurements.get(first.id) == first
        assert station.store.measurements.get(measurement(5).id) == measurement(5)
    assert (second.sequence, second.station_id) == (6, station_id(old_card))
    assert "betula" in second.named


def test_what_is_no_backup_changes_nothing(old_card, tmp_path):
    good = download(old_card, "/backup.zip")
    zipfile.ZipFile(io.BytesIO(good)).extract("edgepollen.db", tmp_path)
    database = sqlite3.connect(tmp_path / "edgepollen.db", isolation_level=None)
    database.execute(
        """INSERT INTO notes VALUES ('taught', '{"file": "../a.toml", "base": null}')"""
    )
    database.close()

    def zipped(content):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            archive.writestr("edgepollen.db", content)
            archive.writestr("identity", "0" * 32)
        return file.getvalue()

    before = station_id(old_card), sorted(old_card.iterdir())
    strayed = (tmp_path / "edgepollen.db").read_bytes()
    for bad in (b"text", good[:-50], zipped(b"no database" * 99), zipped(b""), zipped(strayed)):
        assert upload(old_card, "/backup", bad).status_code == 400
    assert (station_id(old_card), sorted(old_card.iterdir())) == before


def test_the_password_of_the_environment_holds_wherever_pages_are_served(old_card, monkeypatch):
    monkeypatch.setenv("EDGEPOLLEN_WEB_PASSWORD", "short")
    with pytest.raises(SettingError, match="8 characters"), serving(old_card, WebSettings(port=0)):
        pass
    monkeypatch.setenv("EDGEPOLLEN_WEB_PASSWORD", "correct horse")
    with serving(old_card, WebSettings(port=0)) as address:
        connection = http.client.HTTPConnection(address.split("/")[2])
        connection.request("GET", "/")
        assert connection.getresponse().status == 401
        connection.close()
