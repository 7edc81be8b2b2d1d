"""Scratch files of killed processes go, and those in use stay."""

import os
import subprocess
import sys

import pytest

from mask2camouflage.io.files import scratch_for
from mask2camouflage.io.leftovers import clear_leftovers, scratch_name


@pytest.mark.skipif(os.name != "posix", reason="elsewhere only a file's age tells")
def test_only_abandoned_scratch_files_are_cleared(tmp_path):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    _, machine, _, rest = scratch_name().split("-")
    stay = [f".partial-faraway-{ended.pid}-{rest}.png", f".partial-{'a' * 32}.png", ".partial-mine"]
    go = [f".partial-{machine}-{ended.pid}-{rest}.zip", f".partial-{'b' * 32}.png"]
    with scratch_for(tmp_path / "deep/a.png") as in_use:
        for name in (in_use.name, *stay, *go):
            in_use.with_name(name).touch()
        for old in (stay[-1], go[-1]):
            os.utime(in_use.with_name(old), (0, 0))
        clear_leftovers(tmp_path)
        assert {path.name for path in in_use.parent.iterdir()} == {in_use.name, *stay}
