"""What has been read of a study, and its joining into one dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError, some
from msgaze.gaze.screen import Screen
from msgaze.maps.heatmap import with_heatmap
from msgaze.readers import ragged
from msgaze.readers.folders import Names, is_ignored
from msgaze.readers.trackers import doubles, pupils, units
from msgaze.readers.trackers import recording as rec
from msgaze.readers.trackers.placing import screen_of, to_image_pixels
from msgaze.readers.trials import FIXATION_COLUMNS, Grid, codes, in_viewing_order, separate_repeats

_REPEATS = "repeated viewings are kept apart, as tasks ending in #2, #3, ..."


@dataclass
class Parts:
    """`scenes` has their labels and sizes, and any images. `notes` tell the user what was left out."""

    scenes: xr.Dataset
    screen: Screen | None = None
    px_per_degree: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    ignore: Sequence[str] = ()
    fixations: list[pd.DataFrame] = field(default_factory=list)
    recordings: list[rec.Recording] = field(default_factory=list)
    # For each trial of a scene: image pixels per screen pixel (`zoom`), and screen pixels per `degree`.
    _shown: list[pd.DataFrame] = field(default_factory=list)
    _sources: list[str] = field(default_factory=list)  # Of `fixations`.

    def note_files(self, others: list[str]) -> None:
        if others:
            self.notes.append(
                f"left out {len(others):,} files that are not images of a scene: {some(others)}"
            )

    def _labels(self, table: pd.DataFrame, source: object) -> pd.Categorical:
        """Each row's scene label, NaN where it is to be ignored. A name without an image is an error."""
        names, scene = Names(self.scenes["scene"].values), table["scene"]
        if "path" in table:  # The folders tell images of one name apart.
            fuller = [
                path
                for path in table["path"].dropna().unique()
                if is_ignored(path, self.ignore) or "/" in (names.find(path, source) or "")
            ]
            scene = table["path"].astype(object).where(table["path"].isin(fuller), scene.astype(object))
        scene = scene.astype("category").cat.remove_unused_categories()
        given = [str(name) for name in scene.cat.categories]
        ignored = {name for name in given if is_ignored(name, self.ignore)}
        found = {name: None if name in ignored else names.find(name, source) for name in given}
        if unknown := [name for name, label in found.items() if label is None and name not in ignored]:
            row = scene.index[np.argmax(scene.astype(str).isin(unknown))]
            raise InputError(
                f"{source}, row {row}: there is no image for {some(map(repr, unknown))} (the scenes are "
                f"{some(self.scenes['scene'].values, 3)}). Add the image, or list the name under `ignore` in a recipe."
            )
        if ignored:
            self.notes.append(f"{source}: ignored {some(sorted(ignored))}")
        positions, labels = pd.factorize(np.array(list(found.values()), object))
        scenes = pd.Categorical.from_codes(positions.astype(np.int32)[scene.cat.codes], labels)
        if "media_fit" not in table:  # COCO's folders hold copies of one image.
            _refuse_namesakes(table.get("path", scene), scenes, source)
        return scenes

    def _place(self, recording: rec.Recording) -> None:
        scene, screen = recording.trials["scene"], screen_of(recording, self.screen)
        sizes = np.stack([self.scenes["width"], self.scenes["height"]], axis=1).astype(float)
        size = sizes[codes(scene, self.scenes["scene"].values)]
        units.check_positions(recording, size)
        if not (screen and screen.placement):
            recording = replace(recording, frame="image") if recording.frame_assumed else recording
        elif recording.frame_assumed and recording.frame == "image" and recording.unit in (None, "px"):
            _refuse_screen_positions(recording, size, screen.place(size))
        if "media_fit" in recording.trials:
            # Copies of such a set circulate with the images and the positions scaled alike.
            beyond = (recording.samples["x"] > size[:, 0]) | (recording.samples["y"] > size[:, 1])
            recording = recording if beyond.mean() > 0.25 else replace(recording, frame="image")
        zoom = to_image_pixels(recording, size, screen, self.px_per_degree)
        self.notes += _swapped(recording, size) if recording.frame_assumed else []
        if "px_per_degree" in recording.trials:
            stated = recording.trials["px_per_degree"].to_numpy()
            self._shown.append(pd.DataFrame({"zoom": 1.0, "degree": stated}, scene.astype(str)))
        elif screen and screen.px_per_degree:
            self._shown.append(
                pd.DataFrame({"zoom": zoom, "degree": screen.px_per_degree}, scene.astype(str))
            )

    def add_fixations(self, table: pd.DataFrame, source: object) -> None:
        self._add(rec.Recording.of_fixations(source, table, "image"))

    def add_listed(self, listed: rec.Recording) -> None:
        """Add a file's list of fixations, in which a column that tells scanpaths apart may have gone unread."""
        self._add(listed)
        doubles.refuse_overlaps(self.fixations[-1], listed.source)

    def _add(self, listed: rec.Recording) -> None:
        self.notes += listed.notes
        table, source = listed.to_fixations(), listed.source
        if "unordered" in table:
            self.settings["fixation_order"] = "unknown"
        table = table.assign(scene=self._labels(table, source)).dropna(subset="scene")
        table, repeats = separate_repeats(table)
        if repeats:
            self.notes.append(f"{source}: {repeats:,} {_REPEATS}")
        lost = table["x"].isna() | table["y"].isna()
        if lost.any():
            self.notes.append(
                f"{source}: left out {lost.sum():,} rows without a position, from row {lost.idxmax()}"
            )
        kept = rec.Recording.of_fixations(source, table.assign(x=table["x"].mask(lost)))
        listed = replace(listed, samples=kept.samples, trials=kept.trials)
        if len(table):
            self._place(listed)
        self.fixations.append(in_viewing_order(listed.to_fixations(), source))
        self._sources.append(source)

    def add_recording(self, recording: rec.Recording, from_onset: bool = True) -> None:
        self.notes += recording.notes
        labels = self._labels(recording.trials, recording.source)
        recording = replace(recording, trials=recording.trials.assign(scene=np.asarray(labels)))
        early = (recording.samples["t"] < 0) & from_onset
        if early.any():
            self.notes.append(
                f"{recording.source}: left out {early.sum():,} samples before their image's onset"
            )
        recording = recording.where(recording.per_sample(labels.notna()) & ~early)
        if len(recording.trials):
            self._place(recording)
            self.recordings.append(recording)

    def assemble(self) -> xr.Dataset:
        """One dataset. The recordings are used up, so that their samples are never held twice."""
        ds = self._with_degrees(self.scenes).assign_attrs(self.settings)
        doubles.refuse_doubled_trials(self.recordings)
        trials = [r.trials.filter([*schema.TRIAL, "n", "drift_x", "drift_y"]) for r in self.recordings]
        if trials:
            joined, repeats = separate_repeats(
                pd.concat(trials).assign(trial=lambda table: np.arange(len(table)))
            )
            trials = [joined]
            self.notes += [f"{repeats:,} {_REPEATS}"] if repeats else []
        if not (tables := [table for table in self.fixations + trials if len(table)]):
            return ds
        grid = Grid.of(ds["scene"].values, tables)
        variables = {"recorded": schema.RECORDED.make(grid.recorded(tables))}
        variables |= self._drift(grid, trials)
        if trials:
            self._add_own_fixations(grid, trials[0])
        if self.fixations:
            variables |= self._padded_fixations(grid)
        if trials:
            variables |= self._padded_samples(grid, trials[0])
        ds = ds.assign(variables).assign_coords(grid.coords())
        ds = ds.assign_coords(self._about_observers(ds))
        if len(unseen := ds["scene"].values[~ds["recorded"].values.any(axis=(1, 2))]):
            self.notes.append(f"{len(unseen):,} scenes have no gaze: {some(unseen)}")
        return with_heatmap(ds)

    def _drift(self, grid: Grid, trials: list[pd.DataFrame]) -> dict[str, xr.Variable]:
        """The corrections that an export of msgaze's has had."""
        variables: dict[str, xr.Variable] = {}
        for table in (*self.fixations, *trials):
            for v in (v for v in (schema.DRIFT_X, schema.DRIFT_Y) if v.name in table):
                drift = variables.setdefault(v.name, v.make(np.full(grid.shape, np.nan)))
                drift.values.flat[grid.trials(table)] = table[v.name].to_numpy()
        return variables

    def _add_own_fixations(self, grid: Grid, trials: pd.DataFrame) -> None:
        """Take the fixations that a tracker states beside its samples, in the trials that no table covers."""
        covered, done = grid.recorded(self.fixations).reshape(-1), 0
        for recording in self.recordings:
            own, samples = trials.iloc[done : (done := done + len(recording.trials))], recording.samples
            if {"own_x", "fixation"} <= set(samples):
                trial, numbers = recording.per_sample(np.arange(len(own))), samples["fixation"]
                last = (np.diff(numbers, append=-1) != 0) | (np.diff(trial, append=-1) != 0)
                last &= (numbers >= 0) & ~covered[grid.trials(own)][trial]
                values = {name: samples[f"own_{name}"][last] for name in FIXATION_COLUMNS}
                self.fixations.append(own.iloc[trial[last]].assign(**values))
                self._sources.append(recording.source)

    def _about_observers(self, ds: xr.Dataset) -> dict[str, xr.Variable]:
        """A coordinate for each fact that the files give about their observers: numbers, or else text."""
        tables = [*(r.trials for r in self.recordings), *self.fixations]
        if not (tables := [t for t in tables if any(name.startswith(rec.ABOUT) for name in t)]):
            return {}
        facts = pd.concat([table.filter(regex=f"^observer$|^{rec.ABOUT}") for table in tables])
        facts, who = (
            facts.groupby(facts.pop("observer").astype(str).to_numpy()).first(),
            ds.get("person", ds["observer"]),
        )
        coords = {}
        for column, texts in facts.reindex(who.values.ravel()).items():
            numbers, name = (
                pd.to_numeric(texts, errors="coerce"),
                column.removeprefix(rec.ABOUT).replace("/", "_"),
            )
            coded = texts.dropna().astype(str).str.match(r"0\d").any()  # 007 is not 7.
            numeric = numbers.count() == texts.count() and not coded
            values = numbers.to_numpy(float) if numeric else schema.labels(texts.fillna(""))
            taken = name in schema.VARIABLES or name in {
                dim for v in schema.VARIABLES.values() for dim in v.dims
            }
            coords[f"observer_{name}" if taken else name] = xr.Variable(who.dims, values.reshape(who.shape))
        return coords

    def _padded_fixations(self, grid: Grid) -> dict[str, xr.Variable]:
        trials = [np.unique(grid.trials(table)) for table in self.fixations]
        seen, counts = np.unique(np.concatenate(trials), return_counts=True)
        if len(twice := seen[counts > 1]):
            sources = [source for source, own in zip(self._sources, trials, strict=True) if twice[0] in own]
            raise InputError(
                f"Two fixation tables have the same observer and task on scene "
                f"{grid.scenes[np.unravel_index(twice[0], grid.shape)[0]]}: {some(sources)}. Remove the copy, or "
                "give each table its own `task`."
            )
        tables = [table.dropna(subset="x") for table in self.fixations]
        names = [
            name
            for name in FIXATION_COLUMNS
            if any(name in table and table[name].notna().any() for table in tables)
        ]
        columns = {
            FIXATION_COLUMNS[name]: np.concatenate([table.reindex(columns=[name])[name] for table in tables])
            for name in dict.fromkeys(["x", "y", *names])
        }
        return ragged.padded(grid.shape, np.concatenate([grid.trials(table) for table in tables]), columns)

    def _padded_samples(self, grid: Grid, trials: pd.DataFrame) -> dict[str, xr.Variable]:
        counts, columns = trials["n"].to_numpy(), {}
        pupils.fill_in([r.samples for r in self.recordings])
        for name, variable in rec.COLUMNS.items():
            if all(name in r.samples for r in self.recordings):
                parts = [r.samples.pop(name) for r in self.recordings]
                columns[variable] = np.concatenate(parts) if len(parts) > 1 else parts[0]
                del parts
        ends = np.cumsum(counts)
        longest = float((columns[schema.GAZE_T][ends - 1] - columns[schema.GAZE_T][ends - counts]).max())
        numbers = columns.get(schema.GAZE_FIXATION, np.zeros(ends[-1], np.int8))
        changes = int(np.add.reduceat(np.diff(numbers, prepend=-1) != 0, ends - counts, dtype=np.int32).max())
        padded = ragged.padded(grid.shape, np.repeat(grid.trials(trials).astype(np.int32), counts), columns)
        # These bound the number of fixations, so that detection can stay lazy without much padding.
        padded["gaze_t"].attrs["longest_trial_ms"] = longest
        if "gaze_fixation" in padded:
            padded["gaze_fixation"].attrs["most_fixations"] = changes + 1
        return padded

    def _with_degrees(self, ds: xr.Dataset) -> xr.Dataset:
        if self.px_per_degree is not None:
            if not 0 < self.px_per_degree < np.inf:
                raise InputError(f"px_per_degree must be a positive number, not {self.px_per_degree}.")
            return _with_px_per_degree(ds, self.px_per_degree)
        if not self._shown:
            degree = self.screen.px_per_degree if self.screen else None
            return ds if degree is None else _with_px_per_degree(ds, degree)
        shown = pd.concat(self._shown)
        if shown["zoom"].isna().all():
            self.notes.append(
                "no placement is given, so px_per_degree takes the images to be shown pixel for pixel"
            )
            shown["zoom"] = 1.0
        degrees = (shown["zoom"] * shown["degree"]).dropna().groupby(level=0)
        if len(varied := degrees.max()[degrees.max() > 1.02 * degrees.min()]):
            self.notes.append(
                f"{some(varied.index)} were shown at several sizes; px_per_degree is their median"
            )
        usual = degrees.median().reindex(ds["scene"].values)
        return _with_px_per_degree(ds, usual.fillna(usual.median()).to_numpy())


def _swapped(listed: rec.Recording, size: np.ndarray) -> list[str]:
    """A note where fixations fit their images far better as (y, x). The table's own names are still believed."""
    positions = np.stack([listed.samples["x"], listed.samples["y"]], axis=1)
    off, turned = (int(((p < 0) | (p >= size)).any(axis=1).sum()) for p in (positions, positions[:, ::-1]))
    if off < max(20, 10 * turned, len(size) / 100):
        return []
    return [
        f"{listed.source}: {off:,} fixations lie off their images, but only {turned:,} with x and y swapped. If the "
        'table has them the wrong way round, set columns = { x = "y", y = "x" } in a recipe.'
    ]


def _refuse_screen_positions(listed: rec.Recording, size: np.ndarray, place: np.ndarray) -> None:
    """A plain table is in image pixels by default. One that fits the image's place on the screen better is not."""
    positions = np.stack([listed.samples["x"], listed.samples["y"]], axis=1)
    on_image, on_screen = (
        ((positions >= corner) & (positions < corner + extent)).all(axis=1).mean()
        for corner, extent in ((0, size), (place[:, :2], place[:, 2:]))
    )
    if on_screen > on_image:
        raise InputError(
            f"{listed.source}: {on_screen:.0%} of its positions lie on the image if they are screen pixels, and "
            f'{on_image:.0%} if they are image pixels. Set frame = "screen" to apply the placement, or frame = "image".'
        )


def _refuse_namesakes(names: pd.Series, scenes: pd.Categorical, source: object) -> None:
    """Images of one name in two folders are two images."""
    pairs = pd.DataFrame({"name": names.array, "scene": scenes}).drop_duplicates().dropna()
    pairs["folder"] = [PureWindowsPath(str(name)).parent.name.casefold() for name in pairs["name"]]
    pairs = pairs[pairs["folder"] != ""].drop_duplicates(["scene", "folder"])
    if len(twice := pairs["scene"][pairs["scene"].duplicated()]):
        raise InputError(
            f"{source}: {some(pairs['name'][pairs['scene'] == twice.iloc[0]])} would all be scene {twice.iloc[0]}. "
            "Keep the images in folders of those names, or list one under `ignore` in a recipe. If they are copies "
            "of one image, take the folders out of the names."
        )


def _with_px_per_degree(ds: xr.Dataset, values: float | np.ndarray) -> xr.Dataset:
    return ds.assign_coords(
        px_per_degree=schema.PX_PER_DEGREE.make(np.full(ds.sizes["scene"], values, float))
    )
