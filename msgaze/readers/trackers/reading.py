"""A gaze file of any format as a Recording."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import pandas as pd

from msgaze.core import schema
from msgaze.core.errors import InputError, choose, some
from msgaze.readers.folders import compile_pattern, is_ignored
from msgaze.readers.tables.table import NoHeader, sheet_names
from msgaze.readers.trackers import fixation_header, fixation_tables, physio, sample_tables
from msgaze.readers.trackers.columns import Columns
from msgaze.readers.trackers.hints import ListsFixations, Options
from msgaze.readers.trackers.recording import EYE_RULES, Recording, in_trial_order, join, with_labels
from msgaze.readers.trackers.registry import FORMATS

Kind = Literal["samples", "fixations"]
_NEARLY = 3  # A sheet with this many of the columns may be a faulty table, and is not passed over.


def recordings_in(paths: Iterable[Path]) -> list[list[Path]]:
    """The files of each recording. A folder stands for the BIDS dataset in it."""
    return physio.together(
        file for path in paths for file in (physio.files_in(path) if path.is_dir() else [path])
    )


def read(path: Path, kind: Kind, options: Options) -> Recording:
    """Labels that the file lacks are its own name, and the default task. The options come before the file."""
    choose("eye rule", options.eyes, EYE_RULES)
    if not path.is_file():
        raise InputError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}. Check the path.")
    name = Path(path.name.removesuffix(".gz"))
    if name.suffix.lower() == ".edf":
        raise InputError(f"{path} is EyeLink's binary format. Convert it to ASC with SR Research's edf2asc.")
    named = (k for k, f in FORMATS.items() if f.name and re.fullmatch(f.name, name.name, re.IGNORECASE))
    known = next(named, "bids" if physio.lists_fixations(path) else None)
    format = choose("format", options.format, FORMATS) if options.format else known
    reader = getattr(FORMATS[format], kind) if format else None
    if format and reader is None:
        if kind == "samples":
            raise ListsFixations(path)
        raise InputError(
            f"{path} is taken for {FORMATS[format].title}, which has samples and no list of fixations. Read it with "
            "read_gaze, --gaze or [[gaze]]."
        )
    if callable(reader):
        recording = reader(path, options)
    elif sheets := sheet_names(path):
        recording = _read_workbook(path, kind, options, format, sheets)
    else:
        recording = _read_table(path, kind, replace(options, sheet=None), format)
    trials = recording.trials.drop(columns=["path"] if "scene" in options.labels else [], errors="ignore")
    defaults = {"observer": name.stem, "task": schema.DEFAULT_TASK, "scene": name.stem}
    labels = {role: text for role, text in defaults.items() if role not in trials} | dict(options.labels)
    given = {role: value for role in ("frame", "unit", "origin") if (value := getattr(options, role))}
    given |= {"frame_assumed": False} if options.frame else {}
    recording = replace(recording, trials=with_labels(trials, labels), **given)
    return recording if callable(reader) else in_trial_order(recording)


def without_ignored(recording: Recording, patterns: Sequence[str]) -> Recording:
    if isinstance(patterns, str):
        raise InputError(f"`ignore` is a list of names, such as [{patterns!r}].")
    names = recording.trials.filter(["scene", "path"])
    unwanted = [
        name for role in names for name in names[role].dropna().unique() if is_ignored(name, patterns)
    ]
    if (ignored := names.isin(unwanted).any(axis=1)).all():
        raise InputError(f"{recording.source} has only images that are ignored. Correct `ignore`.")
    return recording.where(recording.per_sample(~ignored.to_numpy()))


def _tables(kind: Kind, format: str | None) -> dict[str, Columns]:
    formats = [FORMATS[format]] if format else FORMATS.values()
    return {f.title: columns for f in formats if isinstance(columns := getattr(f, kind), Columns)}


def _read_workbook(
    path: Path, kind: Kind, options: Options, format: str | None, sheets: list[str]
) -> Recording:
    """Every sheet that matches `sheet` and holds the table. Its name may label its rows, as a file's does."""
    pattern, found = compile_pattern(options.sheet or "*", schema.TRIAL), {}
    skipped: dict[str, InputError] = {}
    for match in filter(None, map(pattern.fullmatch, sheets)):
        labels = match.groupdict() | dict(options.labels)
        try:
            one = _read_table(path, kind, replace(options, sheet=match[0], labels=labels), format)
            found[match[0]] = replace(one, trials=with_labels(one.trials, labels))
        except ListsFixations as error:
            skipped = {match[0]: error} | skipped
        except InputError as error:
            if not isinstance(error, NoHeader) or error.likeness >= _NEARLY:
                raise InputError(f"Sheet {match[0]} of {error} `sheet` chooses the sheets to read.") from None
            skipped[match[0]] = error
    if not found:
        unknown = InputError(f"{path} has no sheet {options.sheet!r}, only {some(sheets)}. Correct `sheet`.")
        raise next(iter(skipped.values()), unknown)
    viewings = pd.concat(r.trials.reindex(columns=schema.TRIAL).drop_duplicates() for r in found.values())
    alike = len({(r.frame, r.unit, r.origin, *sorted(r.trials)) for r in found.values()}) == 1
    unnamed = viewings["observer"].isna().any() and not pattern.groups
    if len(found) > 1 and (unnamed or not alike or viewings.duplicated().any()):
        fault = "no column tells their trials apart" if alike else "their columns differ"
        raise InputError(
            f"{path} has gaze on the sheets {some(found)}, and {fault}. Set `sheet` to one of them, or to "
            '"{observer}", "{task}" or "{scene}" if that is what their names are.'
        )
    notes = [note for one in found.values() for note in one.notes]
    notes += [f"{path.name}: left out the sheets {some(skipped)}, which lack the table"] if skipped else []
    return replace(join(list(found.values())), notes=list(dict.fromkeys(notes)))


def _read_table(path: Path, kind: Kind, options: Options, format: str | None) -> Recording:
    if kind == "fixations":
        return fixation_tables.read_fixation_table(path, options, _tables(kind, format))
    try:
        return sample_tables.read_samples(path, options, _tables("samples", format))
    except NoHeader:
        if _lists_fixations(path, options):
            raise ListsFixations(path) from None
        raise


def _lists_fixations(path: Path, options: Options) -> bool:
    """Whether the table is a tracker's export of fixations."""
    find = partial(fixation_header.recognise, formats=_tables("fixations", None), mapped={}, known=())
    try:
        return bool(options.table(path, find).found.columns.marks)
    except NoHeader:
        return False
