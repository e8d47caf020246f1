"""One run at a time writes to a store.

A run claims the store, and each of its processes writes through that claim. Taking a claim revokes
the earlier ones, so a worker that outlives its run cannot overwrite what the next run saves.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from qrpipe.errors import InputError
from qrpipe.store.location import StoreError, explained, filesystem, is_url

# Inside an array's folder, where zarr does not look for members of the group.
CLAIMS = "status/.claims"
LOCK = f"{CLAIMS}/lock"
"""The first file of every store, by which one whose creation was interrupted is known."""
LEASE_SECONDS = 15.0


@dataclass(frozen=True)
class Claim:
    """The right to write to a store. It can be sent to workers."""

    location: str
    token: str

    @property
    def key(self) -> str:
        return f"{CLAIMS}/{self.token}"

    def is_held(self) -> bool:
        fs, path = filesystem(self.location)
        return bool(fs.exists(f"{path}/{self.key}"))

    def write(self, files: Mapping[str, bytes]) -> None:
        """Replace each file whole, and the last one only after all the others."""
        with explained("write to", self.location):
            try:
                (self._upload if is_url(self.location) else self._rename_into_place)(files)
            except FileNotFoundError:
                self._require_held()
                raise

    def _require_held(self) -> None:
        if not self.is_held():
            raise StoreError(f"The store {self.location} was removed, or another run took it over.")

    def _rename_into_place(self, files: Mapping[str, bytes]) -> None:
        # Revoking a claim removes this folder, and with it any way to finish a write.
        staged = {key: Path(self.location, self.key, uuid4().hex) for key in files}
        _write_to_disk({staged[key]: content for key, content in files.items()})
        for key in files:
            target = Path(self.location, key)
            target.parent.mkdir(parents=True, exist_ok=True)
            staged[key].replace(target)

    def _upload(self, files: Mapping[str, bytes]) -> None:
        fs, path = filesystem(self.location)
        *others, last = ((f"{path}/{key}", content) for key, content in files.items())
        self._require_held()
        fs.pipe(dict(others))
        fs.pipe_file(*last)


def _write_to_disk(files: Mapping[Path, bytes]) -> None:
    with ExitStack() as stack:
        opened = [stack.enter_context(path.open("wb")) for path in files]
        for file, content in zip(opened, files.values(), strict=True):
            file.write(content)
            file.flush()
            if sys.platform == "linux":
                with suppress(OSError):  # A hint. It starts the transfer, so the waits overlap.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        for file in opened:
            os.fsync(file.fileno())


def require_vacant(location: str) -> None:
    """Refuse to make a store among other files. What a killed first run left does not count."""
    fs, path = filesystem(location)
    with explained("read", location):
        if not fs.exists(path):
            return
        if fs.exists(f"{path}/{LOCK}"):
            # Without their header, saved blocks could be read under the wrong labels.
            occupied = any("/status/c." in name for name in fs.ls(f"{path}/status", detail=False))
        else:
            occupied = any(files for _, _, files in fs.walk(path)) or fs.isfile(path)
        if occupied:
            raise InputError(
                f"{location} holds something that is not a qrpipe store. Nothing was changed. "
                "Choose another path with --store."
            )


def claimed(location: str) -> AbstractContextManager[Claim]:
    claim = Claim(location, uuid4().hex)
    return _leased(claim) if is_url(location) else _locked(claim)


def _busy(claim: Claim) -> StoreError:
    return StoreError(f"Another run is writing to {claim.location}. Wait for it, or stop it.")


@contextmanager
def _locked(claim: Claim) -> Iterator[Claim]:
    """Hold a file lock, which the system drops however this process ends."""
    own = Path(claim.location, claim.key)
    with explained("write to", claim.location):
        own.parent.mkdir(parents=True, exist_ok=True)
        lock = os.open(Path(claim.location, LOCK), os.O_WRONLY | os.O_CREAT, 0o666)
    with os.fdopen(lock, "w"):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _busy(claim) from None
        except OSError:
            pass  # Some cluster file systems have no locks. There the newer run takes over.
        with explained("write to", claim.location):
            own.mkdir()
            for earlier in list(own.parent.iterdir()):
                if earlier != own and earlier.is_dir():
                    _revoke(earlier)
        try:
            yield claim
        finally:
            with suppress(OSError):
                _revoke(own)


def _revoke(folder: Path) -> None:
    # Renaming is one step, whereas a writer could slip a file into a folder being emptied.
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(folder.with_name(uuid4().hex)), ignore_errors=True)


@contextmanager
def _leased(claim: Claim) -> Iterator[Claim]:
    """Object stores have no locks, so keep rewriting an object to show that this run is alive."""
    fs, path = filesystem(claim.location)
    own, lock = f"{path}/{claim.key}", f"{path}/{LOCK}"
    released = threading.Event()

    def rivals() -> dict[str, bytes]:
        names = [name for name in fs.find(f"{path}/{CLAIMS}") if name not in (own, lock)]
        return fs.cat(names, on_error="omit") if names else {}

    def renew() -> None:
        while not released.wait(LEASE_SECONDS / 5):
            with suppress(Exception):  # The next renewal may get through; writes report outages.
                if claim.is_held():
                    fs.pipe_file(own, uuid4().bytes)

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        with explained("write to", claim.location):
            fs.pipe_file(lock, b"")
            # Announcing before looking means that of two runs, at least one sees the other.
            fs.pipe_file(own, uuid4().bytes)
            earlier = rivals()
            expiry = time.monotonic() + LEASE_SECONDS
            while earlier and time.monotonic() < expiry:
                time.sleep(LEASE_SECONDS / 15)
                current = rivals()
                if not current.items() <= earlier.items():
                    raise _busy(claim)
                earlier = current
            for name in earlier:
                fs.rm_file(name)
        yield claim
    finally:
        released.set()
        renewer.join(timeout=2)
        with suppress(Exception):
            fs.rm_file(own)
