import ast
import tomllib

from scenes import ROOT

ORDER = [
    "errors",
    "atomic",
    "records",
    "config",
    "terminal",
    "pictures",
    "optics",
    "vision",
    "taxa",
    "counting",
    "instrument",
    "simulation",
    "storage",
    "mqtt",
    "workflows",
    "station",
    "web",
    "cli",
]


def test_imports_point_only_up_and_never_at_the_tools():
    for level, layer in enumerate(ORDER):
        for path in [*ROOT.glob(f"edgepollen/{layer}.py"), *ROOT.glob(f"edgepollen/{layer}/*.py")]:
            for node in ast.walk(ast.parse(path.read_text())):
                names = (
                    [a.name for a in node.names]
                    if isinstance(node, ast.Import)
                    else [node.module or ""]
                    if isinstance(node, ast.ImportFrom)
                    else []
                )
                for top, *below in (name.split(".") for name in names):
                    assert top not in (
                        "torch",
                        "timm",
                        "edgepollen_tools",
                        "sklearn",
                        "skimage",
                        "scipy",
                    ), path
                    assert top != "edgepollen" or not below or ORDER.index(below[0]) <= level, path


def test_every_package_goes_into_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    homes = {"edgepollen": "edgepollen", "tools": "edgepollen_tools", "models": "edgepollen.models"}
    found = [
        ".".join((name, *p.parent.relative_to(ROOT / home).parts))
        for home, name in homes.items()
        for p in (ROOT / home).rglob("__init__.py")
    ]
    assert sorted(listed) == sorted(found)
