import re
import tomllib

from scenes import ROOT

import edgepollen


def test_the_tools_import_no_command_of_the_device():
    for path in ROOT.glob("tools/**/*.py"):
        assert not re.search(r"(?m)^\s*(from|import) edgepollen\.cli", path.read_text()), path


def test_every_exported_name_loads_and_is_documented():
    for name in edgepollen.__all__:
        assert getattr(edgepollen, name).__doc__, name


def test_every_package_goes_into_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    homes = {"edgepollen": "edgepollen", "tools": "edgepollen_tools", "models": "edgepollen.models"}
    found = [
        ".".join((name, *p.parent.relative_to(ROOT / home).parts))
        for home, name in homes.items()
        for p in (ROOT / home).rglob("__init__.py")
    ]
    assert sorted(listed) == sorted(found)
