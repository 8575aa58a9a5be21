"""What has been read of a study, and its joining into one dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msgaze import schema
from msgaze.errors import InputError, some
from msgaze.gaze.screen import Screen
from msgaze.maps.heatmap import with_heatmap
from msgaze.readers import recording as rec
from msgaze.readers.folders import Names, without_extension
from msgaze.readers.placing import from_origin, to_image_pixels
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
    _zooms: list[pd.Series] = field(default_factory=list)  # Image pixels per screen pixel, by scene.

    def note_files(self, others: list[str]) -> None:
        if others:
            self.notes.append(
                f"left out {len(others):,} files that are not images of a scene: {some(others)}"
            )

    def _labels(self, scene: pd.Series, source: object) -> pd.Categorical:
        """Each row's scene label, NaN where it is to be ignored. A name without an image is an error."""
        names, scene = (
            Names(self.scenes["scene"].values),
            scene.astype("category").cat.remove_unused_categories(),
        )
        given = [str(name) for name in scene.cat.categories]
        ignored = {
            name
            for name in given
            for pattern in self.ignore
            if name == pattern
            or any(fnmatchcase(n.casefold(), pattern.casefold()) for n in (name, without_extension(name)))
        }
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
        return pd.Categorical.from_codes(positions.astype(np.int32)[scene.cat.codes], labels)

    def _place(self, recording: rec.Recording, origin: str) -> None:
        scene = recording.trials["scene"]
        size = np.stack([self.scenes["width"], self.scenes["height"]], axis=1)[
            codes(scene, self.scenes["scene"].values)
        ]
        from_origin(recording, origin, size, self.screen)
        self._zooms.append(
            pd.Series(to_image_pixels(recording, size.astype(float), self.screen), scene.astype(str))
        )

    def add_fixations(
        self, table: pd.DataFrame, source: object, frame: str = "image", origin: str = "top-left"
    ) -> None:
        table = table.assign(scene=self._labels(table["scene"], source)).dropna(subset="scene")
        table, repeats = separate_repeats(table)
        if repeats:
            self.notes.append(f"{source}: {repeats:,} {_REPEATS}")
        lost = table["x"].isna() | table["y"].isna()
        if lost.any():
            self.notes.append(
                f"{source}: left out {lost.sum():,} rows without a position, from row {lost.idxmax()}"
            )
        positions = {"x": table["x"].mask(lost).to_numpy(copy=True), "y": table["y"].to_numpy(copy=True)}
        if frame != "image" or self.screen or origin != "top-left":
            self._place(rec.Recording(str(source), positions, table[["scene"]].assign(n=1), frame), origin)
        self.fixations.append(in_viewing_order(table.assign(**positions), source))

    def add_recording(
        self, recording: rec.Recording, origin: str = "top-left", from_onset: bool = True
    ) -> None:
        self.notes += recording.notes
        labels = self._labels(recording.trials["scene"], recording.source)
        recording = replace(recording, trials=recording.trials.assign(scene=np.asarray(labels)))
        early = (recording.samples["t"] < 0) & from_onset
        if early.any():
            self.notes.append(
                f"{recording.source}: left out {early.sum():,} samples before their image's onset"
            )
        recording = recording.where(recording.per_sample(labels.notna()) & ~early)
        if len(recording.trials):
            self._place(recording, origin)
            self.recordings.append(recording)

    def assemble(self) -> xr.Dataset:
        """One dataset. The recordings are used up, so that their samples are never held twice."""
        ds = self._with_degrees(self.scenes).assign_attrs(self.settings)
        trials = [r.trials[[*schema.TRIAL, "n"]] for r in self.recordings]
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
        if self.fixations:
            variables |= self._padded_fixations(grid)
        if trials:
            variables |= self._padded_samples(grid, trials[0])
        ds = ds.assign(variables).assign_coords(grid.coords())
        if len(unseen := ds["scene"].values[~ds["recorded"].values.any(axis=(1, 2))]):
            self.notes.append(f"{len(unseen):,} scenes have no gaze: {some(unseen)}")
        return with_heatmap(ds)

    def _padded_fixations(self, grid: Grid) -> dict[str, xr.Variable]:
        if (
            len(self.fixations) > 1
            and (twice := np.argwhere(sum(grid.recorded([t]) for t in self.fixations) > 1)).size
        ):
            raise InputError(
                f"Two fixation tables have the same observer and task on scene {grid.scenes[twice[0, 0]]}. "
                "Give each table its own `task`."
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
        return grid.pad(np.concatenate([grid.trials(table) for table in tables]), columns)

    def _padded_samples(self, grid: Grid, trials: pd.DataFrame) -> dict[str, xr.Variable]:
        counts, columns = trials["n"].to_numpy(), {}
        for name, variable in rec.COLUMNS.items():
            if all(name in r.samples for r in self.recordings):
                parts = [r.samples.pop(name) for r in self.recordings]
                columns[variable] = np.concatenate(parts) if len(parts) > 1 else parts[0]
                del parts
        ends = np.cumsum(counts)
        longest = float((columns[schema.GAZE_T][ends - 1] - columns[schema.GAZE_T][ends - counts]).max())
        numbers = columns.get(schema.GAZE_FIXATION, np.zeros(ends[-1], np.int8))
        changes = int(np.add.reduceat(np.diff(numbers, prepend=-1) != 0, ends - counts, dtype=np.int32).max())
        padded = grid.pad(np.repeat(grid.trials(trials).astype(np.int32), counts), columns)
        # These bound the number of fixations, so that detection can stay lazy without much padding.
        padded["gaze_t"].attrs["longest_trial_ms"] = longest
        if "gaze_fixation" in padded:
            padded["gaze_fixation"].attrs["most_fixations"] = changes + 1
        return padded

    def _with_degrees(self, ds: xr.Dataset) -> xr.Dataset:
        scenes = ds["scene"].values
        if self.px_per_degree is not None:
            if not 0 < self.px_per_degree < np.inf:
                raise InputError(f"px_per_degree must be a positive number, not {self.px_per_degree}.")
            return ds.assign_coords(
                px_per_degree=schema.PX_PER_DEGREE.make(np.full(len(scenes), float(self.px_per_degree)))
            )
        if self.screen is None or self.screen.px_per_degree is None:
            return ds
        zooms = (
            pd.concat(self._zooms).dropna().groupby(level=0)
            if self._zooms
            else pd.Series(dtype=float).groupby(level=0)
        )
        if len(varied := zooms.max()[zooms.max() > 1.02 * zooms.min()]):
            self.notes.append(
                f"{some(varied.index)} were shown at several sizes; px_per_degree is their median"
            )
        zoom = zooms.median().reindex(scenes)
        if zoom.isna().all() and self._zooms:
            self.notes.append(
                "no placement is given, so px_per_degree takes the images to be shown pixel for pixel"
            )
        zoom = zoom.fillna(zoom.median() if zoom.notna().any() else 1.0)
        return ds.assign_coords(
            px_per_degree=schema.PX_PER_DEGREE.make(self.screen.px_per_degree * zoom.to_numpy())
        )
