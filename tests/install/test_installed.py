"""The package as users get it, outside the checkout. These tests need the package index."""

import ast
import inspect
import subprocess
import sys
import zipfile

import pytest
from picamera2_double import picamera2
from scenes import ROOT, run

from edgepollen.config import CameraSettings
from edgepollen.errors import InstrumentError
from edgepollen.instrument.camera import PiCamera


def call(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def test_the_demo_runs_from_a_wheel_and_from_a_git_url(tmp_path):
    call("git", "clone", ROOT, tmp_path / "clone")
    call(sys.executable, "-m", "build", "--outdir", tmp_path, tmp_path / "clone")
    call(sys.executable, "-m", "venv", tmp_path / "env")
    for source in (next(tmp_path.glob("*.whl")), f"git+{(tmp_path / 'clone').as_uri()}"):
        call(tmp_path / "env/bin/pip", "install", source)
        ran = run("demo", "--hours", 1, program=[tmp_path / "env/bin/edgepollen"], cwd=tmp_path)
        assert (ran.status, "/m³" in ran.out) == (0, True)
        assert (
            "[tools]"
            in run(
                "train",
                "cerrado",
                "--data",
                ".",
                program=[tmp_path / "env/bin/edgepollen-tools"],
                cwd=tmp_path,
            ).err
        )
        call(tmp_path / "env/bin/pip", "uninstall", "--yes", "edgepollen")


def test_each_call_on_the_camera_double_fits_picamera2s_source(tmp_path, monkeypatch):
    call(sys.executable, "-m", "pip", "download", "--no-deps", "--dest", tmp_path, "picamera2")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        modules = [
            ast.parse(wheel.read(f"picamera2/{name}.py")) for name in ("picamera2", "request")
        ]
    classes = {
        node.name: node
        for module in modules
        for node in module.body
        if isinstance(node, ast.ClassDef)
    }
    monkeypatch.setitem(sys.modules, "picamera2", double := picamera2(hangs=1))
    with pytest.raises(InstrumentError):
        PiCamera(CameraSettings(), raw=True).capture()
    for raw in (True, False):
        PiCamera(CameraSettings(), raw=raw).capture()
    assert len({name for _, name, _, _ in double.calls}) >= 12
    for owner, name, arguments, options in double.calls:
        methods = {
            node.name: node.args
            for node in classes[owner].body
            if isinstance(node, ast.FunctionDef)
        }
        if arguments is None:
            assert name in methods or f"self.{name} =" in ast.unparse(classes[owner])
            continue
        names, required = (
            [a.arg for a in methods[name].args],
            len(methods[name].args) - len(methods[name].defaults),
        )
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        inspect.Signature(
            [
                inspect.Parameter(n, kind, default=empty if i < required else None)
                for i, n in enumerate(names)
            ]
        ).bind(None, *arguments, **options)
