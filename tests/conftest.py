import os
import runpy
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from helpers import LABELS, ROOT, SIZE_WH

import anchorless.runtime  # noqa: F401 - turns the dependencies' telemetry off before any test imports them


@pytest.fixture(scope="session")
def shared():
    path = Path(os.environ.get("ANCHORLESS_SHARED", ROOT.parent / "shared"))
    if not (path / "reference").is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"the reference data is not at {path}")
    return path


@pytest.fixture(scope="session")
def reference_checkpoint(shared, tmp_path_factory):
    write, folder = (
        runpy.run_path(str(shared / "reference/make_checkpoint.py"))["write"],
        tmp_path_factory.mktemp("ref"),
    )

    @cache
    def make(name):
        write(shared / "reference" / name, folder / f"{name}.pth")
        return folder / f"{name}.pth"

    yield make
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Exports a tiny model once for each set of options. Copy the folder before changing it."""
    import networks

    from anchorless.export import export

    @cache
    def make(kind="boxes", **options):
        out = tmp_path_factory.mktemp(kind) / "model"
        if kind in ("siamcar", "siamban"):
            return export(networks.TinyTracker(cen=kind == "siamcar"), out, **options).path
        network = networks.seeded(networks.TinyDetector(getattr(networks, kind.upper())))
        own = {"labels": LABELS, "mean": (0.4, 0.45, 0.5)} if kind == "boxes" else {}
        return export(network, out, **{"size_wh": SIZE_WH, **own, **options}).path

    return make


@pytest.fixture
def model_copy(tiny, tmp_path):
    return lambda kind="boxes", **options: Path(shutil.copytree(tiny(kind, **options), tmp_path / kind))


@pytest.fixture(scope="session")
def nanotrack(shared, tmp_path_factory):
    from anchorless.export import export

    return export(shared / "data/weights/nanotrack/nanotrackv3.pth", tmp_path_factory.mktemp("nano") / "model").path


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in a scratch folder. With `fails`, it must print one short error that holds that text."""
    from anchorless.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*args, fails=None):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        outcome = Outcome(stop.value.code or 0, *capsys.readouterr())
        assert bool(outcome.code) == (fails is not None), outcome
        if fails:
            error = outcome.err[outcome.err.index("Error: ") :]
            assert fails in outcome.err and len(error.splitlines()) <= 2, outcome
        return outcome

    return run


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    from environments import build_wheel

    return build_wheel(tmp_path_factory.mktemp("wheel"))
