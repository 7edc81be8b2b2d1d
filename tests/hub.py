"""A stand-in for the Hugging Face Hub on this machine, with a cache of its own."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants, hf_api


class Hub:
    def __init__(self):
        self.repos, self.gated, self.requests = {}, set(), []
        self.hangs_up = False

    def publish(self, repo, folder, revision="main"):
        """Returns the commit's hash."""
        paths = filter(lambda path: path.is_file(), sorted(folder.rglob("*")))
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        commit = hashlib.sha1(b"".join(files.values())).hexdigest()
        self.repos.setdefault(repo, {}).update(dict.fromkeys((revision, commit), (commit, files)))
        return commit

    def downloads(self):
        asked = (path for method, path, _ in self.requests if method == "GET")
        return [path.rpartition("/")[2] for path in asked if "/resolve/" in path]

    def answer(self, path):
        """The status, the headers and the body."""
        parts = urlsplit(path).path.removeprefix("/api/models").split("/", 5)[1:]
        owner, name, action, revision, file = map(unquote, [*parts, "", "", "", ""][:5])
        repo = f"{owner}/{name}"
        if repo in self.gated:
            return 403, {"X-Error-Code": "GatedRepo"}, b""
        if repo not in self.repos:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if revision not in self.repos[repo]:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        commit, files = self.repos[repo][revision]
        if action == "tree":
            rows = [{"type": "file", "path": x, "size": len(files[x]), "oid": x} for x in files]
            return 200, {}, json.dumps(rows).encode()
        if file not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        tag = hashlib.sha256(files[file]).hexdigest()
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{tag}"'}, files[file]


@contextmanager
def local_hub(monkeypatch, cache):
    hub = Hub()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.requests.append((self.command, self.path, self.headers["User-Agent"]))
            if hub.hangs_up:
                return
            status, headers, body = hub.answer(self.path)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()
