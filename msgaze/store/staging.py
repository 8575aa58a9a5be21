"""Outputs appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgaze.errors import StoreError


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite and not (path.is_dir() and not any(path.iterdir())):
        raise StoreError(f"{path} already exists. Choose another name, or pass --overwrite (overwrite=True).")


@contextmanager
def staged(path: str | os.PathLike[str], overwrite: bool = False) -> Iterator[Path]:
    """Give a path to build a file or folder at, and move it to `path` once the block has ended well."""
    target = Path(path).expanduser().resolve()
    refuse_existing(target, overwrite)
    target.parent.mkdir(parents=True, exist_ok=True)
    work = Path(tempfile.mkdtemp(prefix=f".{target.name}.", suffix=".partial", dir=target.parent))
    new, old = work / target.name, work / f"{target.name}.old"
    try:
        yield new
        refuse_existing(target, overwrite)
        if target.is_dir() and not new.is_dir():
            raise StoreError(f"{target} is a folder, but the output is a file. Choose another name.")
        if target.is_dir():
            target.rename(old)
        new.replace(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(work, ignore_errors=True)
