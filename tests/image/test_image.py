import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from scenes import ROOT, measurement, replay_frames, run, station_file, tape_with

from edgepollen.optics.propagation import Optics
from edgepollen.pictures.files import write_picture
from edgepollen.storage.store import Store

IMAGE = ROOT / "os_image"
INSTALL = "/usr/src/edgepollen/os_image/install.sh", "--debian"
PYTHON = "/opt/edgepollen/bin/python"
# The settings that pi-gen's README lists, of those that could matter here.
PI_GEN = {
    *("IMG_NAME", "PI_GEN_RELEASE", "RELEASE", "DEPLOY_COMPRESSION", "TARGET_HOSTNAME"),
    *("TIMEZONE_DEFAULT", "ENABLE_SSH", "ENABLE_CLOUD_INIT", "STAGE_LIST"),
}


def test_the_scripts_pass_shellcheck_and_can_be_run():
    scripts = [*IMAGE.rglob("*.sh"), *IMAGE.glob("files/usr/lib/edgepollen/*")]
    scripts += [ROOT / ".ci/run", ROOT / "tests/image/arm64.sh"]
    assert all(os.access(script, os.X_OK) for script in scripts)
    ran = run(*scripts, IMAGE / "config", program=["shellcheck"])
    assert ran.status == 0, ran.out


def test_the_stage_is_as_pi_gen_documents_it_and_holds_no_secret(tmp_path):
    settings = dict(re.findall(r"(?m)^(\w+)=(.*)", (IMAGE / "config").read_text()))
    assert settings.keys() <= PI_GEN
    assert settings["ENABLE_SSH"] == "0"
    (tmp_path / "stage2").mkdir()
    (tmp_path / "build.sh").write_text(
        '#!/bin/bash -e\nexport ARCH=arm64 ROOTFS_DIR=$PWD/root\nsource "$2"\n'
        'copy_previous() { mkdir -p "$ROOTFS_DIR/usr/src"; }; export -f copy_previous\n'
        'cd "${STAGE_LIST##* }"; test -f EXPORT_IMAGE; ./prerun.sh; cd 00-*; ./00-run.sh\n'
    )
    (tmp_path / "build.sh").chmod(0o755)
    for _ in range(2):
        assert run(tmp_path, program=[IMAGE / "build.sh"]).status == 0
    called = (IMAGE / "stage/00-edgepollen/01-run-chroot.sh").read_text().split()[-1]
    assert os.access(f"{tmp_path}/root{called}", os.X_OK)
    assert (tmp_path / "root/usr/src/edgepollen/models/cerrado.pack").exists()
    assert (tmp_path / "stage2/SKIP_IMAGES").exists()


class Root:
    def __init__(self, path):
        self.path = path

    def __call__(self, *command):
        ran = run(self.path, *command, program=[ROOT / "tests/image/arm64.sh"], timeout=3000)
        assert ran.status == 0, ran.err + ran.out
        return ran


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    """ARM64_ROOT keeps the root from one run to the next."""
    root = Root(Path(os.environ.get("ARM64_ROOT") or tmp_path_factory.mktemp("arm") / "root"))
    root(*INSTALL)
    shutil.rmtree(root.path / "trial", ignore_errors=True)
    (root.path / "trial").mkdir()
    return root


def test_installing_again_changes_nothing_and_numpy_stays_apts(arm):
    state, card = arm.path / "var/lib/edgepollen/edgepollen.db", arm.path / "boot/firmware"
    state.parent.mkdir(exist_ok=True)
    state.write_text("a season")
    (card / "station.toml").write_text("[station]\nname = 'mine'\n")

    def files():
        paths = [state, *card.iterdir(), arm.path / "etc/passwd", arm.path / "etc/group"]
        return {path: path.read_bytes() for path in paths}

    before = files()
    arm(*INSTALL)
    assert files() == before
    assert (card / "config.txt").read_text() == "[pi5]\n\n[all]\ninclude edgepollen.txt\n"
    where = arm(PYTHON, "-c", "import numpy; print(numpy.__file__)").out
    assert where.startswith("/usr/lib/python3/dist-packages")
    assert {"gpio", "spi", "video"} <= set(arm("id", "-nG", "edgepollen").out.split())
    assert not list(arm.path.glob("etc/ssh/*key*"))
    shadow = (arm.path / "etc/shadow").read_text().splitlines()
    assert all(line.split(":")[1].startswith(("!", "*")) for line in shadow)


def test_the_units_are_sound_enabled_and_sandboxed(arm):
    units = "edgepollen.service", "edgepollen-setup.service"
    assert "edgepollen" not in arm("systemd-analyze", "verify", "--man=no", *units).err
    assert arm("systemctl", "is-enabled", *units).out.split() == ["enabled"] * 2
    arm("systemd-analyze", "security", "--offline=true", "--threshold=35", units[0])


def test_the_stations_user_reads_what_setup_wrote_and_others_do_not(arm):
    card = (IMAGE / "station.toml").read_text().replace('= ""', '= "long enough"')
    (arm.path / "boot/firmware/station.toml").write_text(card)
    shutil.rmtree(arm.path / "etc/edgepollen", ignore_errors=True)
    setup = "umask 027; edgepollen setup"  # as its unit runs it
    assert (
        "roof-1.local"
        in arm("setpriv", "--regid=edgepollen", "--clear-groups", "sh", "-c", setup).out
    )

    def readable(user):
        found = "find /etc/edgepollen -type f -readable -exec grep -l enough {} + || true"
        return arm("runuser", "-u", user, "--", "sh", "-c", found).out.split()

    assert readable("edgepollen") == ["/etc/edgepollen/station.toml"]
    assert readable("nobody") == []


def test_analyze_counts_as_on_x86(arm, rng, monkeypatch):
    taxa, trial = ["betula", "poaceae", "alnus", "corylus"] * 3, arm.path / "trial"
    write_picture(trial / "o.png", tape_with(taxa, rng)[0].picture())
    write_picture(
        trial / "h.png", tape_with(taxa, rng, um_per_px=1.4, optics=Optics(450, 1.4))[0].picture()
    )
    hologram = "--mode", "hologram", "--wavelength-nm", 450, "--pixel-um", 1.4
    for name, options in (("o.png", ("--taxa", "cerrado")), ("h.png", hologram)):
        here = run("analyze", trial / name, *options, "--json").lines[0]["grains"]
        there = arm("edgepollen", "analyze", f"/trial/{name}", *options, "--json").lines[0][
            "grains"
        ]
        assert len(here) == len(there) >= 10
        for grain in here:
            assert min(np.abs(np.subtract(grain["box"], other["box"])).max() for other in there) < 3


def test_a_station_counts_the_same_frames_as_on_x86(arm, tmp_path, rng):
    replay_frames(tmp_path, [7, 6], rng)
    station_file(tmp_path)
    shutil.copytree(tmp_path, arm.path / "trial/replay")
    here = run("run", tmp_path / "station.toml", "--json").lines
    there = arm("edgepollen", "run", "/trial/replay/station.toml", "--json").lines
    assert [m["total"] for m in there] == [m["total"] for m in here] != []


def test_the_demo_counts_as_on_x86(arm, tmp_path):
    """Its simulator draws in floating point, so the two are not shown quite the same pixels."""
    with Store(tmp_path / "state") as store:  # the demo's air follows from where it left off
        store.measurements.write(measurement(9, station="demo", simulated=True))
    run("demo", "--hours", 0, "--state-dir", tmp_path / "state", "--json")
    shutil.copytree(tmp_path / "state", arm.path / "trial/state")
    here = run("demo", "--hours", 2, "--state-dir", tmp_path / "state", "--json").lines
    there = arm("edgepollen", "demo", "--hours", 2, "--state-dir", "/trial/state", "--json").lines
    counts = [[m["total"]["count"] for m in lines] for lines in (here, there)]
    print(counts)
    assert counts[1] == pytest.approx(counts[0], abs=2)
    assert sum(counts[0]) > 20


def test_every_model_is_wholly_inside_xnnpack(arm):
    script = (
        "import json; from edgepollen.vision.network import Network, shipped\n"
        "kinds = 'detector', 'backbone', 'classifier'\n"
        "files = shipped('').glob('*.tflite')\n"
        "print(json.dumps([Network(file, *kinds).outside_xnnpack() for file in files]))"
    )
    assert json.loads(arm(PYTHON, "-c", script).out) == [{}] * len(
        list(ROOT.glob("models/*.tflite"))
    )
