"""benchmarks/gpu.py has to work on the first GPU that it meets."""

import importlib

import pytest
from support import ROOT


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("gpu")


def test_every_row_is_filled_beside_its_target(gpu, capsys):
    assert gpu.main(["--device", "cpu", "--tiny"]) == 0
    table = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if " | " in line]
    defaults = [cells for cells in table if cells[1] == "default"]
    targets = ["8 ms", "300 photos/s", "17 ms", "5.2 ms", "115 ms", "70 ms"]
    assert [cells[3] for cells in defaults] == targets
    assert all(float(cells[2].split()[0]) > 0 for cells in defaults)


def test_a_path_that_fails_or_differs_is_told_and_the_rest_run(gpu, monkeypatch, capsys):
    paths = {
        gpu.REFERENCE: (),
        "broken": ("TEST.PRECISION", "misspelt"),
        "wrong": ("INPUT.MAX_SIZE_TEST", 32, "MODEL.MASK2CAMOUFLAGE.QUERIES", 1),
    }
    monkeypatch.setitem(gpu.ROWS, "R50", gpu.ROWS["R50"]._replace(paths=paths))
    assert gpu.main(["R50", "--device", "cpu", "--tiny"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert any("broken | FAILED" in line for line in lines)
    assert any("wrong" in line and "DIFFERS" in line for line in lines)
