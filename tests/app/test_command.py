import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest
from support import column, command, run_job, snapshot

from mask2camouflage.cli import build_parser
from mask2camouflage.commands import app


def test_it_serves_without_torch_and_ends_with_the_tables_written(card, tmp_path):
    run_job(tmp_path / "out", card)
    code = "import sys, mask2camouflage.cli as c; c.main(); assert 'torch' not in sys.modules"
    line = [sys.executable, "-c", code, "app", tmp_path / "out", "--no-browser", "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
            options = {"trust_env": False, "timeout": 60}
            setup = httpx.post(f"{url}api/setup", **options).json()
            httpx.post(f"{url}api/set_threshold", json={"threshold": 0.8}, **options)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert setup["models"] == ["dinov2_small", "dinov2_base", "dinov2_large", "stanet/dinov2_small"]
    assert column(tmp_path / "out", "file", name="objects") == ["two.png"]


def test_the_users_own_model_is_offered_beside_the_shipped(tiny_weights):
    args = build_parser().parse_args(["app", "--model", str(tiny_weights), "--smallest", "40"])
    models = app._models(args)
    assert models.names[0] == "dinov2_small" and models.names[-1] == models.default.model
    predictor = models.get(models.default)
    assert predictor.source == tiny_weights and predictor.config.TEST.SMALLEST == 40


def test_options_on_how_to_run_stay_with_another_model(tiny_weights, monkeypatch):
    how, what = ["TEST.PRECISION", "auto"], ["INPUT.MAX_SIZE_TEST", "64"]
    line = ["app", "--opts", *how, *what, "--model", str(tiny_weights)]
    models = app._models(build_parser().parse_args(line))
    config = models.get(models.default).config
    assert (config.TEST.PRECISION, config.INPUT.MAX_SIZE_TEST) == ("auto", 64)
    monkeypatch.setattr(app, "predictor_from", lambda args, _: args.opts)
    assert models.get(models.default._replace(model="dinov2_base")) == how


def test_a_folder_of_photos_is_not_taken_for_results(card):
    before = snapshot(card)
    with pytest.raises(SystemExit, match="holds files but no results"):
        command("app", card, "--no-browser")
    assert snapshot(card) == before and not (card / ".record").exists()


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        port = ours.getsockname()[1]
        with pytest.raises(SystemExit, match=f"port {port} cannot be used"):
            command("app", tmp_path / "out", "--no-browser", "--port", port)
