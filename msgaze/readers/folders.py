"""Finding files in folders, and matching the names that users write to scene labels."""

import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgaze.core.errors import InputError, reading, some
from msgaze.core.names import PathLike, natural
from msgaze.readers.images.formats import FORMATS

LABELS_FILE = "msgaze-scenes.json"
"""Beside exported images: the labels of the scenes whose files had to be named otherwise."""
_MEDIA = (*FORMATS, ".gif", ".webp", ".raw", ".avi", ".mp4", ".wmv", ".mov")


def without_extension(name: str) -> str:
    stem, extension = os.path.splitext(name)  # noqa: PTH122 - a name from a table, not a path here
    return stem if extension.lower() in _MEDIA else name


def is_ignored(name: str, patterns: Sequence[str]) -> bool:
    plain = name.casefold().replace("\\", "/")
    spellings = name.casefold(), plain, without_extension(plain)
    return any(
        name == pattern or fnmatchcase(s, pattern.casefold()) for pattern in patterns for s in spellings
    )


def list_files(folder: PathLike) -> tuple[dict[str, Path], list[str]]:
    """The image files below a folder by relative path, and the other files. Hidden ones are passed over."""
    root = Path(folder).expanduser().absolute()
    if not root.is_dir():
        raise InputError(
            f"{folder} {'is not a folder' if root.exists() else 'does not exist'}. Check the path."
        )
    files, others = {}, []
    for parent, folders, names in os.walk(root, followlinks=True):
        folders[:] = [
            name for name in folders if not name.startswith((".", "__MACOSX")) and not name.endswith(".zarr")
        ]
        prefix = "" if parent == str(root) else Path(parent).relative_to(root).as_posix() + "/"
        for name in (name for name in names if not name.startswith(".")):
            if "." + name.rpartition(".")[2].lower() in FORMATS:
                files[unicodedata.normalize("NFC", prefix + name)] = Path(parent, name)
            else:
                others.append(prefix + name)
    if not files:
        raise InputError(f"{folder} holds no images. Known types: {some(FORMATS, 20)}.")
    return {name: files[name] for name in sorted(files, key=natural)}, sorted(others)


def by_label(files: dict[str, Path]) -> dict[str, Path]:
    """Key files by their relative path without the extension."""
    labelled: dict[str, Path] = {}
    for name, path in files.items():
        if (other := labelled.setdefault(label := without_extension(name), path)) != path:
            raise InputError(f"{other} and {path.name} are both scene {label}. Remove or rename one.")
    return labelled


def relabelled(labelled: dict[str, Path], folder: PathLike) -> dict[str, Path]:
    """Files under the labels that their folder's `LABELS_FILE` gives them, where it has one."""
    if not (file := Path(folder, LABELS_FILE).expanduser()).is_file():
        return labelled
    with reading(file, "a list of labels"):
        labels = json.loads(file.read_bytes())
        renamed = {str(labels.get(name, name)): path for name, path in labelled.items()}
    if len(renamed) < len(labelled):
        raise InputError(f"{file} gives two images one label. Correct or remove it.")
    return {label: renamed[label] for label in sorted(renamed, key=natural)}


def compile_pattern(pattern: str, fields: Collection[str] | None = None, needed: str = "") -> re.Pattern[str]:
    """A pattern such as "{scene}/{band}_*.tif" as an expression. Only {scene} may span folders."""
    pieces = re.split(r"(\{\w+\}|\*)", unicodedata.normalize("NFC", pattern))
    names = [piece[1:-1] for piece in pieces[1::2] if piece != "*"]
    if (needed and needed not in names) or not all(
        n.isidentifier() and n in (fields or names) for n in names
    ):
        allowed = some([f"{{{name}}}" for name in fields or ["names"]])
        raise InputError(
            f"The pattern {pattern!r} needs {{{needed or 'scene'}}}, and may have {allowed} and *."
        )
    parts = []
    for i, piece in enumerate(pieces):
        if i % 2 == 0 or piece == "*":
            parts.append("[^/]*" if i % 2 else re.escape(piece))
        elif piece in pieces[:i]:
            parts.append(f"(?P={piece[1:-1]})")
        else:
            parts.append(f"(?P<{piece[1:-1]}>{'.+' if piece == '{scene}' else '[^/]+?'})")
    return re.compile("".join(parts), re.IGNORECASE)


def matching(path: Path) -> dict[Path, dict[str, str]]:
    """The files that a path with * and {fields} stands for, each with its fields' values."""
    if path.exists():
        return {path: {}}
    fixed = next((i for i, part in enumerate(path.parts) if re.search(r"\{\w+\}|\*", part)), None)
    if fixed is None:
        raise InputError(f"{path} does not exist. Check the path.")
    root, expression = Path(*path.parts[:fixed]), compile_pattern("/".join(path.parts[fixed:]))
    found = {}
    for file in sorted(
        root.glob("/".join(["[!.]*"] * (len(path.parts) - fixed))), key=lambda p: natural(str(p))
    ):
        if match := expression.fullmatch(unicodedata.normalize("NFC", file.relative_to(root).as_posix())):
            found[file] = match.groupdict()
    if not found:
        raise InputError(f"No file matches {path}. Check the path.")
    return found


class Names:
    """Finds the label that a name means: with or without extension or folders, in any letter case."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._exact = set(labels)
        self._tails: dict[str, list[str]] = defaultdict(list)
        for label in sorted(self._exact):
            parts = label.casefold().split("/")
            for i in range(len(parts)):
                self._tails["/".join(parts[i:])].append(label)

    def find(self, name: str, source: object) -> str | None:
        name = name.replace("\\", "/")
        for spelt in (name, without_extension(name)):
            if spelt in self._exact:
                return spelt
        for spelt in (name, without_extension(name)):
            if len(found := self._tails.get(spelt.casefold(), [])) > 1:
                raise InputError(
                    f"{source}: {name!r} could be {' or '.join(found[:3])}. Name it with its folder."
                )
            if found:
                return found[0]
        # A table may name the image with folders that lie above the image folder.
        parts = without_extension(name).split("/")
        return next(
            (tail for i in range(1, len(parts)) if (tail := "/".join(parts[i:])) in self._exact), None
        )
