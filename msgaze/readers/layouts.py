"""Published collections, each read from the layout that it is downloaded in."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msgaze import schema
from msgaze.errors import reading
from msgaze.readers.cubes import read_images
from msgaze.readers.parts import Parts


def _mat(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    with path.open("rb") as file:
        return loadmat(file, simplify_cells=True)


def _items(value: Any) -> list[Any]:
    """A MATLAB cell or struct array, which loads without its list where it has one item."""
    return [value] if isinstance(value, dict) else list(value)


def _rows(trials: list[tuple[str, str, dict[str, Any]]], task: str) -> pd.DataFrame:
    """One table from (scene, observer, columns). An empty trial keeps a row of NaN, as it was recorded."""
    parts = [
        {k: np.ravel(v).astype(float) if np.size(v) else np.array([np.nan]) for k, v in t[2].items()}
        for t in trials
    ]
    lengths = [len(part["x"]) for part in parts]
    labels = {
        name: pd.Categorical([t[i] for t in trials]).repeat(lengths)
        for i, name in enumerate(schema.TRIAL[:2])
    }
    table = pd.DataFrame(labels | {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    return table.assign(task=pd.Categorical.from_codes(np.zeros(len(table), int), [task])).set_axis(
        table.index + 1
    )


def osie(source: Path) -> Parts:
    """OSIE (Xu et al. 2014). Its positions are one-based, with pixel centres on the integers."""
    scenes, others = read_images(source / "stimuli")
    scale = schema.PX_PER_DEGREE.make(np.full(scenes.sizes["scene"], 24.0))
    parts = Parts(scenes.assign_coords(px_per_degree=scale), settings={"title": "OSIE", "sigma_px": 24.0})
    parts.note_files(others)
    path = source / "eye" / "fixations.mat"
    with reading(path, "OSIE's fixations"):
        trials = [
            (
                image["img"],
                f"{i:02d}",
                {"x": seen["fix_x"], "y": seen["fix_y"], "duration": seen["fix_duration"]},
            )
            for image in _items(_mat(path)["fixations"])
            for i, seen in enumerate(_items(image["subjects"]), 1)
        ]
        table = _rows(trials, schema.DEFAULT_TASK)
    parts.add_fixations(table.assign(x=table["x"] - 0.5, y=table["y"] - 0.5), path)
    return parts


LAYOUTS: dict[str, Callable[[Path], Parts]] = {"osie": osie}
