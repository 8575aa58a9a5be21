"""Outputs appear whole or not at all, have one writer at a time, and can be continued."""

import json
import os
import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import psutil

from msgaze._background import repeating
from msgaze.errors import InputError, StoreError
from msgaze.names import PathLike
from msgaze.store.location import Location, put

HEARTBEAT_S = 3.0
_WORK = ".msgaze-work"


def refuse_existing(path: PathLike | Location, overwrite: bool) -> None:
    place = Location.of(path)
    if not place.is_local:
        if place.has("zarr.json") or (place.fs.exists(place.root) and not place.has(f"{_WORK}/job")):
            raise StoreError(
                f"{place.name} already exists, and an object store cannot swap it safely. Choose another name."
            )
        return
    target = Path(place.root)
    if target.exists() and not overwrite and not (target.is_dir() and not any(target.iterdir())):
        raise StoreError(
            f"{place.name} already exists. Choose another name, or pass --overwrite (overwrite=True)."
        )


def _busy(name: str) -> StoreError:
    return StoreError(f"Another process is writing {name}. Wait for it, or choose another name.")


def _worth_keeping(error: BaseException) -> bool:
    """Bad input has to change, which voids the work so far. Any other failure may pass."""
    return isinstance(error, StoreError) or not isinstance(error, InputError)


@contextmanager
def staged(path: PathLike | Location, overwrite: bool = False, job: str | None = None) -> Iterator[Path]:
    """Give a local path to build a file or folder at, and move it to `path` once the block has ended well.

    `job` identifies the inputs and settings. What an interrupted run of the same job built is still there;
    anything else is cleared.
    """
    place = Location.of(path)
    if not place.is_local:
        raise InputError(f"{place.name} is not a local path. Only stores can be written to an object store.")
    refuse_existing(place, overwrite)
    target = Path(place.root)
    work = target.with_name(f".{target.name}.partial")
    work.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(work / "lock", timeout=0)  # The system frees it when its process dies.
    try:
        lock.acquire()
    except filelock.Timeout:
        raise _busy(place.name) from None
    new, old, keep = work / f"new-{job or uuid.uuid4().hex}", work / "old", False
    try:
        if old.exists() and not target.exists():  # A writer died in the middle of the swap.
            old.rename(target)
        for stale in set(work.iterdir()) - {new, work / "lock"}:
            shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
        refuse_existing(place, overwrite)
        yield new
        refuse_existing(place, overwrite)
        if target.is_dir() and not new.is_dir():
            raise StoreError(f"{place.name} is a folder, but the output is a file. Choose another name.")
        if target.exists() and new.is_dir():
            target.rename(old)
        new.replace(target)
    except BaseException as error:
        keep = job is not None and new.exists() and _worth_keeping(error)
        raise
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        if not keep:
            shutil.rmtree(work, ignore_errors=True)
        lock.release()


@contextmanager
def staged_store(place: Location, overwrite: bool, job: str | None) -> Iterator[str]:
    """The root to write a store's keys under. An object store is written in place, as it cannot rename."""
    if place.is_local:
        with staged(place, overwrite, job) as folder:
            yield folder.as_posix()
        return
    refuse_existing(place, overwrite)
    fs, marker = place.fs, f"{place.root}/{_WORK}/job"
    with suppress(FileExistsError):
        fs.pipe_file(marker, b"", mode="create")

    def clear(*kept: str) -> None:
        fs.invalidate_cache()
        if keys := [key for key in fs.find(place.root) if not key.startswith(kept)]:
            fs.rm(keys)

    with _lease(place):
        refuse_existing(place, overwrite)
        if job is None or fs.cat_file(marker) != job.encode():
            fs.pipe_file(marker, b"")
            clear(f"{place.root}/{_WORK}/")
            fs.pipe_file(marker, (job or "").encode())
        try:
            yield place.root
        except BaseException as error:
            if job is None or not _worth_keeping(error):
                clear(f"{place.root}/{_WORK}/lock")
            raise
        fs.rm_file(marker)


@contextmanager
def _lease(place: Location) -> Iterator[None]:
    """A lock for object stores: a key that its holder keeps rewriting. One that stands still is dead."""
    fs, key = place.fs, f"{place.root}/{_WORK}/lock"

    def beat() -> bytes:
        return json.dumps([socket.gethostname(), os.getpid(), uuid.uuid4().hex]).encode()

    try:
        fs.pipe_file(key, beat(), mode="create")
    except FileExistsError:
        seen = fs.cat_file(key)
        host, pid, _ = json.loads(seen)
        if host != socket.gethostname() or psutil.pid_exists(pid):
            for _ in range(10):
                time.sleep(HEARTBEAT_S / 2)
                if fs.cat_file(key) != seen:
                    raise _busy(place.name) from None
        put(fs, key, ours := beat())
        time.sleep(HEARTBEAT_S / 6)  # Of two that take over at once, the later one wins.
        if fs.cat_file(key) != ours:
            raise _busy(place.name) from None

    def keep_alive() -> None:
        with suppress(OSError):
            put(fs, key, beat())

    try:
        with repeating(keep_alive, HEARTBEAT_S):
            yield
    finally:
        fs.rm_file(key)
