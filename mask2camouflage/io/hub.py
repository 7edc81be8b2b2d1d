"""Files on the Hugging Face Hub, named as hf://owner/repo[@revision][/path]. It only downloads."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import huggingface_hub as hub
from huggingface_hub import constants, errors

from ..errors import InputError

SCHEME = "hf://"
# `Path` leaves one slash of the two, and on Windows turns it round.
_ANY_SPELLING = re.compile(r"hf:[/\\]+")
_UNREACHABLE = (errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError, httpx.HTTPError)


def is_address(name: object) -> bool:
    return bool(_ANY_SPELLING.match(str(name)))


def switch_telemetry_off() -> None:
    """The hub's client would report this machine's software, and its Xet library each transfer."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    constants.HF_HUB_DISABLE_TELEMETRY = True


class HubPlace:
    """A file or a folder in a repository. Without a connection, it is what the cache holds."""

    def __init__(self, address: str) -> None:
        self.address = _ANY_SPELLING.sub(SCHEME, address, 1).replace("\\", "/").rstrip("/")
        try:
            uri = hub.parse_hf_uri(self.address)
        except errors.HfUriError:
            uri = None
        if uri is None or uri.type != "model" or ".." in uri.path_in_repo.split("/"):
            raise InputError(
                f"{address}: a model's address is hf://OWNER/REPO, with any @REVISION and /FILE"
            )
        self.repo, self.revision, self.path = uri.id, uri.revision, uri.path_in_repo
        switch_telemetry_off()

    def _in_repo(self, name: str) -> str:
        return f"{self.path}/{name}".strip("/")

    def _cached(self, name: str) -> object:
        """A path; None if the file was never asked for; or a mark that the hub has no such file."""
        return hub.try_to_load_from_cache(self.repo, self._in_repo(name), revision=self.revision)

    def _download(self, name: str) -> Path:
        try:
            return Path(hub.hf_hub_download(self.repo, self._in_repo(name), revision=self.revision))
        except httpx.TransportError:  # The client turns to its cache after only some of these.
            if isinstance(cached := self._cached(name), str):
                return Path(cached)
            raise

    def fetch(self, name: str = "") -> Path:
        """This file, or the one of that `name` in this folder."""
        with self._explaining(name):
            return self._download(name)

    def fetch_if_there(self, name: str) -> Path | None:
        if not isinstance(self._cached(name), str | None):
            return None  # Without a connection, asking again would wait through all the retries.
        with self._explaining(name):
            try:
                return self._download(name)
            except errors.EntryNotFoundError:
                return None

    def names(self) -> list[str]:
        """The files in this folder."""
        with self._explaining(""):
            try:
                paths = hub.list_repo_files(self.repo, revision=self.revision)
            except _UNREACHABLE as error:
                if not (paths := self._cached_paths()):
                    raise error
        places = (path.rpartition("/") for path in paths)
        return [name for folder, _, name in places if folder == self.path]

    def _cached_paths(self) -> list[str]:
        try:
            root = hub.snapshot_download(
                self.repo, revision=self.revision, local_files_only=True, allow_patterns=[]
            )
        except errors.LocalEntryNotFoundError:
            return []
        files = filter(Path.is_file, Path(root).rglob("*"))
        return [file.relative_to(root).as_posix() for file in files]

    @contextmanager
    def _explaining(self, name: str) -> Iterator[None]:
        try:
            yield
        except errors.GatedRepoError as error:
            raise InputError(
                f"{self.address}: is gated. Ask for access on its page, then run `hf auth login`"
            ) from error
        except errors.RepositoryNotFoundError as error:
            raise InputError(
                f"{self.address}: no such repository. If it is private, run `hf auth login`"
            ) from error
        except errors.RevisionNotFoundError as error:
            raise InputError(f"{self.address}: has no revision {self.revision}") from error
        except errors.RemoteEntryNotFoundError as error:
            raise InputError(f"{self.address}: has no file {self._in_repo(name)}") from error
        except _UNREACHABLE as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            revision = f" --revision {self.revision}" if self.revision else ""
            raise InputError(
                f"{self.address}: is not in the cache, and could not be downloaded ({cause}). On a "
                f"machine that is online, run `hf download {self.repo}{revision} --local-dir "
                "model`; then copy that folder, and name it as the model"
            ) from error
