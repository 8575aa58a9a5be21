"""Which of a cube's bands a model is shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError, choose, some
from msgaze.imaging.bands import rgb_bands, stretch

RGB, ALL, VISIBLE = "rgb", "all", "visible"
NIR_NM = 700
Bands = str | Sequence[str]


@dataclass(frozen=True)
class View:
    bands: tuple[int, ...]
    colour: bool = False
    stretched: bool = False

    @classmethod
    def of(cls, cube: xr.DataArray, bands: Bands) -> "View":
        """`bands` is "rgb" for the image of `rgb`, "all", "visible" for those under 700 nm, or bands by name."""
        names = list(map(str, cube["band"].values))
        wanted = [bands] if isinstance(bands, str) else list(map(str, bands))
        if wanted == [VISIBLE] and VISIBLE not in names:
            if "wavelength_nm" not in cube.coords:
                raise InputError(
                    f"The wavelengths of {some(names)} are unknown. Name the visible bands one by one."
                )
            wanted = [
                name for name, nm in zip(names, cube["wavelength_nm"].values, strict=True) if nm < NIR_NM
            ]
        if wanted == [RGB] or sorted(names if wanted == [ALL] else wanted) == sorted(schema.RGB) == sorted(
            names
        ):
            chosen, stretched = rgb_bands(cube)
            return cls(tuple(chosen), True, stretched)
        if not wanted:
            raise InputError("Name at least one band.")
        return cls(
            tuple(names.index(choose("band", n, names)) for n in (names if wanted == [ALL] else wanted))
        )

    def __call__(self, cube: Any) -> np.ndarray:
        """The image (band, y, x) that one scene's cube gives."""
        image = cube[self.bands[0] :][:1] if len(self.bands) == 1 else cube[list(self.bands)]
        return np.array([stretch(plane) for plane in image]) if self.stretched else image
