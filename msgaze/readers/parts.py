"""What has been read of a study, before it is joined into one dataset."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.errors import InputError, some
from msgaze.maps.heatmap import with_heatmap
from msgaze.readers.folders import Names
from msgaze.readers.trials import FIXATION_COLUMNS, Grid, in_viewing_order, separate_repeats


@dataclass
class Parts:
    """`scenes` has their labels and sizes, and any images. `notes` tell the user what was left out."""

    scenes: xr.Dataset
    fixations: list[pd.DataFrame] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def note_files(self, others: list[str]) -> None:
        if others:
            self.notes.append(
                f"left out {len(others):,} files that are not images of a scene: {some(others)}"
            )

    def labelled(self, table: pd.DataFrame, source: object) -> pd.DataFrame:
        """The table with its scenes named by their labels. One without an image is an error."""
        names = Names(self.scenes["scene"].values)
        scene = table["scene"].astype("category").cat.remove_unused_categories()
        found = {name: names.find(str(name), source) for name in scene.cat.categories}
        if unknown := [name for name, label in found.items() if label is None]:
            row = table.index[np.argmax(scene.isin(unknown))]
            raise InputError(
                f"{source}, row {row}: there is no image for {some(map(repr, unknown))} (the scenes are "
                f"{some(self.scenes['scene'].values, 3)}). Add the image, or list the name under `ignore` in a recipe."
            )
        codes, labels = pd.factorize(np.array(list(found.values()), object))
        return table.assign(scene=pd.Categorical.from_codes(codes.astype(np.int32)[scene.cat.codes], labels))

    def add_fixations(self, table: pd.DataFrame, source: object) -> None:
        table, repeats = separate_repeats(self.labelled(table, source))
        if repeats:
            self.notes.append(
                f"{source}: {repeats:,} repeated viewings are kept apart, as tasks ending in #2, #3, ..."
            )
        lost = table["x"].isna() | table["y"].isna()
        if lost.any():
            self.notes.append(
                f"{source}: left out {lost.sum():,} rows without a position, from row {lost.idxmax()}"
            )
        self.fixations.append(in_viewing_order(table.assign(x=table["x"].mask(lost)), source))

    def assemble(self) -> xr.Dataset:
        ds = self.scenes.assign_attrs(self.settings)
        if not self.fixations:
            return ds
        grid = Grid.of(ds["scene"].values, self.fixations)
        table = pd.concat(self.fixations).dropna(subset="x")
        variables = {name: variable for name, variable in FIXATION_COLUMNS.items() if name in table}
        ds = ds.assign(
            grid.pad(table, variables) | {"recorded": grid.recorded(self.fixations)}
        ).assign_coords(grid.coords())
        if len(unseen := ds["scene"].values[~ds["recorded"].values.any(axis=(1, 2))]):
            self.notes.append(f"{len(unseen):,} scenes have no gaze: {some(unseen)}")
        return with_heatmap(ds)
