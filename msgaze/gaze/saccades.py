"""The steps between fixations."""

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError
from msgaze.maps.weights import ordered

_ABOUT = {
    "amplitude_px": {"long_name": "distance to the next fixation", "units": "px"},
    "direction_deg": {"long_name": "direction of the next fixation: 0 is right, 90 is up", "units": "deg"},
    "duration_ms": {"long_name": "time until the next fixation begins", "units": "ms"},
}


def saccades(ds: xr.Dataset) -> xr.Dataset:
    """The saccade that leaves each fixation: the straight step to the next one.

    Results lie along `fixation`, so weights and windows apply to them. They are NaN for a trial's last fixation and
    in a trial that was not recorded. Steps to and from fixations off the image count.

    Parameters
    ----------
    ds
        A dataset with fixations in a known order.

    Returns
    -------
    amplitude_px, amplitude_deg (scene, observer, task, fixation)
        The step's length. Degrees are given where they are known.
    direction_deg (scene, observer, task, fixation)
        On the image: 0 is right, 90 up, 180 left and -90 down. NaN for a step of no length.
    duration_ms (scene, observer, task, fixation)
        The time between the two fixations, where they have onsets and durations. A long one holds a blink or lost gaze.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.saccades(mg.simulate.study(scenes=2)).amplitude_deg.mean("fixation").dims
    ('scene', 'observer', 'task')
    """
    timed = "fixation_onset" in ds and "fixation_duration" in ds
    inputs = path_inputs(ds, *(("onset", "duration") if timed else ()))
    names = list(_ABOUT)[: 2 + timed]
    out = {"measure": len(names), "fixation": ds.sizes["fixation"]}
    table = blocks.per_scene(_steps, inputs, ds, out, np.float64)
    result = xr.Dataset(
        {name: table.isel(measure=i).assign_attrs(_ABOUT[name]) for i, name in enumerate(names)}
    )
    return with_degrees(result, ds, "amplitude").assign_attrs(schema.marks(ds))


def path_inputs(ds: xr.Dataset, *more: str, whole: tuple[str, ...] = ()) -> dict[str, blocks.Input]:
    """x, y and `more` of the fixations, and `recorded`, for a kernel that goes by their order."""
    variables = {name: schema.VARIABLES[f"fixation_{name}"].of(ds) for name in ("x", "y", *more)}
    if not ordered(ds):
        raise InputError(
            "The order of these fixations is unknown, as their files do not keep it, so they form no scanpath. "
            "Ingest the gaze samples or an ordered table."
        )
    inputs = {name: blocks.Input(array, (*whole, "fixation")) for name, array in variables.items()}
    recorded = schema.recorded(ds)
    return inputs if recorded is None else inputs | {"recorded": blocks.Input(recorded, whole)}


def with_degrees(result: xr.Dataset, ds: xr.Dataset, name: str) -> xr.Dataset:
    """The result with the length `name`_px in degrees too, where those are known."""
    if schema.PX_PER_DEGREE.name not in ds.variables:
        return result
    length = result[f"{name}_px"]
    degrees = length.variable / ds.variables[schema.PX_PER_DEGREE.name]
    return result.assign({f"{name}_deg": (degrees.dims, degrees.data, length.attrs | {"units": "deg"})})


def _steps(
    _: blocks.Scene,
    out: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    onset: np.ndarray | None = None,
    duration: np.ndarray | None = None,
    recorded: np.ndarray | None = None,
) -> None:
    right, up = np.diff(x.astype(float), append=np.nan), 0.0 - np.diff(y.astype(float), append=np.nan)
    out[..., 0, :] = amplitude = np.hypot(right, up)
    out[..., 1, :] = np.where(amplitude > 0, np.degrees(np.arctan2(up, right)), np.nan)
    if onset is not None and duration is not None:
        out[..., 2, :] = np.diff(onset.astype(float), append=np.nan) - duration + 0 * amplitude
    if recorded is not None:
        np.copyto(out, np.nan, where=~recorded[..., None, None])
