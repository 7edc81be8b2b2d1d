import threading
import time
from contextlib import ExitStack

import httpx
import pytest
from support import StandIn, run_job, save, staged

from mask2camouflage.app import upkeep
from mask2camouflage.app.models import Choice, Models
from mask2camouflage.app.server import Server
from mask2camouflage.app.workspace import Workspace
from mask2camouflage.errors import InputError
from mask2camouflage.survey.folder import open_results

PATIENCE = 60  # Seconds, before a condition that never comes fails its test.


class Gated(StandIn):
    """Predicts one photo for each permit."""

    def __init__(self, permits):
        super().__init__()
        self.permits = permits

    def predict(self, batch):
        assert self.permits.acquire(timeout=PATIENCE)
        return super().predict(batch)


class Running:
    """The app on a free port, with stand-in models."""

    def __init__(self, folder, port=0):
        self.folder, self.loaded, self.permits = folder, [], threading.Semaphore(0)
        self.store = open_results(folder, create=True)
        loaders = {name: self._loader(name) for name in ("moths", "owls", "gated", "broken")}
        self.space = Workspace(self.store, Models(loaders, Choice("moths")))
        self._stack = ExitStack()
        self.url = self._stack.enter_context(Server(self.space, port).in_background())
        client = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=PATIENCE)
        self.http = self._stack.enter_context(client)

    def _loader(self, name):
        def load(smallest):
            self.loaded.append((name, smallest))
            if name == "broken":
                raise InputError("its trunk cannot be downloaded")
            makers = {"owls": lambda: StandIn(0.02, "owl"), "gated": lambda: Gated(self.permits)}
            return makers.get(name, StandIn)()

        return load

    def close(self):
        self.permits.release(100)
        self._stack.close()

    def call(self, name, status=200, **fields):
        response = self.http.post(f"api/{name}", json=fields)
        assert response.status_code == status, response.text
        return response.json()

    def refusal(self, name, **fields):
        return self.call(name, 400, **fields)["error"]

    def rows(self):
        return {row["file"]: row for row in self.call("state")["rows"]}

    def photo(self, file, **fields):
        return self.call("photo", id=self.rows()[file]["id"], **fields)

    def seen(self, file):
        photo = self.photo(file)
        return {key: photo[key] for key in ("id", "result", "threshold", "frame")}

    def entry(self, file):
        return self.store.entry(self.rows()[file]["id"])

    def put(self, drop, name, content):
        return self.http.put(f"uploads/{drop}", params={"name": name}, content=content)

    def drop(self, files, **choice):
        drop = self.call("begin_drop")["drop"]
        for name, path in files.items():
            assert self.put(drop, name, path.read_bytes()).status_code == 200
        self.call("predict_drop", drop=drop, **choice)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return value

    def finished_job(self):
        return self.until(lambda: not (job := self.call("state")["job"])["running"] and job)


@pytest.fixture
def serve(monkeypatch, tmp_path):
    monkeypatch.setattr(upkeep, "PAUSE", 0.05)
    with ExitStack() as stack:

        def start(folder=tmp_path / "out", port=0):
            stack.callback((running := Running(folder, port)).close)
            return running

        yield start


@pytest.fixture
def card(tmp_path):
    photos = {
        "two.png": [(4, 4, 12, 0.9), (40, 24, 10, 0.7)],
        "one.png": [(20, 10, 14, 0.6)],
        "faint.png": [(30, 20, 12, 0.3)],
        "missed.png": [(24, 16, 12, 0.03)],
    }
    for seed, (name, animals) in enumerate(photos.items()):
        save(tmp_path / "card" / name, staged(*animals, seed=seed))
    (tmp_path / "card" / "broken.jpg").write_bytes(b"no photo")
    return tmp_path / "card"


@pytest.fixture
def app(serve, card, tmp_path):
    run_job(tmp_path / "out", card)
    return serve()
