"""The dataset's dims and variables, declared once, and the checks that follow from them."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from msgaze.core.errors import InputError, some

FORMAT_VERSION = 1
MAX_PIXELS, MAX_BANDS, MAX_TRIAL_LENGTH = 80_000_000, 4096, 20_000_000
TRIAL = ("scene", "observer", "task")
PLANE = ("y", "x")
LABELLED = ("scene", "band", "observer", "task")
PADDED = ("sample", "fixation", *PLANE)
MARKS = ("simulated", "synthetic")
LEARNT = "learnt_"
"""Begins the coordinates that mark the scenes a model learnt from. Models that differ in those have different ones,
as xarray would drop a shared one from the mean of their maps."""
AS_DRAWN = "msgaze_as_drawn"
"""The key in a dataset's encoding of its gaze and sizes when `heatmap` was drawn or opened. It shows later edits."""
DEFAULT_TASK = "free"
RGB = ("R", "G", "B")
EVENTS = ("none", "fixation", "saccade", "blink", "other")
"""`gaze_event` holds positions in this tuple. `none` is padding, or a sample without a label."""

Data = TypeVar("Data", xr.Dataset, xr.DataArray)


@dataclass(frozen=True)
class Variable:
    """One variable of the dataset. `fill` pads it, and `remedy` says how to get it where it is absent."""

    name: str
    dims: tuple[str, ...]
    description: str
    units: str = ""
    dtype: str = "float64"
    fill: float = np.nan
    remedy: str = ""

    def of(self, ds: xr.Dataset) -> xr.DataArray:
        """This variable of `ds`. Dims that were selected away, as by `sel(task="free")`, may be absent."""
        if not isinstance(ds, xr.Dataset):
            raise InputError(f"Expected a Dataset such as open_dataset returns, not {type(ds).__name__}.")
        if self.name not in ds.variables:
            raise InputError(f"The dataset has no {self.name} ({self.description}). {self.remedy}".strip())
        array = ds[self.name]
        if missing := [dim for dim in self.dims if dim not in array.dims and dim not in LABELLED]:
            raise InputError(f"{self.name} lacks the dim {some(missing)}; it has {array.dims}.")
        if spread := [dim for dim in array.dims if dim in PADDED and dim not in self.dims]:
            raise InputError(
                f"{self.name} has gained the dim {some(spread)}, as `where` and arithmetic on a whole dataset spread "
                "their condition over every variable. Apply it to the variables that have that dim, or give it as "
                "`weights`."
            )
        return array

    def make(self, data: Any, **attrs: Any) -> xr.Variable:
        return xr.Variable(self.dims, data, self.attrs | attrs)

    @property
    def attrs(self) -> dict[str, Any]:
        return {"long_name": self.description} | ({"units": self.units} if self.units else {})


_SAMPLE, _FIXATION = (*TRIAL, "sample"), (*TRIAL, "fixation")
_NO_SAMPLES = "Ingest a tracker's export to get samples."
_NO_LABELS = "The tracker's export has no fixations of its own: use the method 'auto'."
_NO_FIXATIONS = "Ingest a fixation table, or call detect_fixations on gaze samples."

CUBE = Variable("cube", ("scene", "band", *PLANE), "images", dtype="float32", remedy="Ingest with --images.")
GAZE_X = Variable("gaze_x", _SAMPLE, "gaze position from the left edge", "px", remedy=_NO_SAMPLES)
GAZE_Y = Variable("gaze_y", _SAMPLE, "gaze position from the top edge", "px", remedy=_NO_SAMPLES)
GAZE_T = Variable("gaze_t", _SAMPLE, "time from the image's onset", "ms", remedy=_NO_SAMPLES)
GAZE_EVENT = Variable(
    "gaze_event", _SAMPLE, "the tracker's label of each sample", dtype="int8", fill=0, remedy=_NO_LABELS
)
GAZE_FIXATION = Variable(
    "gaze_fixation",
    _SAMPLE,
    "the tracker's number of the sample's fixation, or -1",
    dtype="int32",
    fill=-1,
    remedy=_NO_LABELS,
)
PUPILS = {
    kind: Variable(f"gaze_pupil_{kind}", _SAMPLE, description, units, "float32")
    for kind, description, units in (
        ("mm", "pupil diameter", "mm"),
        ("px", "pupil diameter in the camera's image", "px"),
        ("diameter", "pupil diameter in the tracker's own unit", ""),
        ("area", "pupil area in the tracker's own unit", ""),
        ("size", "pupil size, which may be a diameter or an area", ""),
    )
}
"""A variable for each unit, so that joining studies cannot mix them."""
ONE_EYE = Variable(
    "gaze_one_eye",
    _SAMPLE,
    "whether only one of two pupils was found, which is no blink",
    dtype="bool",
    fill=False,
)
FIXATION_X = Variable("fixation_x", _FIXATION, "position from the left edge", "px", remedy=_NO_FIXATIONS)
FIXATION_Y = Variable("fixation_y", _FIXATION, "position from the top edge", "px", remedy=_NO_FIXATIONS)
FIXATION_ONSET = Variable(
    "fixation_onset",
    _FIXATION,
    "onsets of the fixations",
    "ms",
    remedy="Go by index instead, or ask for estimate_onsets=True to work them out from the durations.",
)
FIXATION_DURATION = Variable(
    "fixation_duration",
    _FIXATION,
    "fixation durations",
    "ms",
    remedy="Ingest a table with a duration column.",
)
RECORDED = Variable("recorded", TRIAL, "whether the trial took place", dtype="bool", fill=False)
EXCLUDED = Variable("excluded", TRIAL, "whether a quality rule took the trial out", dtype="bool", fill=False)
DRIFT_X = Variable("drift_x", TRIAL, "the offset that was subtracted from x", "px")
DRIFT_Y = Variable("drift_y", TRIAL, "the offset that was subtracted from y", "px")
HEATMAP = Variable("heatmap", (*TRIAL, *PLANE), "fixation weight per pixel", dtype="float32")
HEIGHT = Variable("height", ("scene",), "image height", "px", "int64")
WIDTH = Variable("width", ("scene",), "image width", "px", "int64")
PX_PER_DEGREE = Variable(
    "px_per_degree", ("scene",), "image pixels per degree", remedy="Give the screen's geometry at ingest."
)
PERSON = Variable("person", ("scene", "observer"), "who filled this observer slot", dtype="object")
WAVELENGTH = Variable("wavelength_nm", ("band",), "centre wavelength", "nm")
BANDWIDTH = Variable("bandwidth_nm", ("band",), "band width", "nm")
CAPTURE = Variable("capture", ("scene",), "the scene that this tile was cut from", dtype="object")
STUDY_SETTINGS = Variable("study_settings", (), "the settings that operators default to", dtype="object")
TOOK_PLACE = Variable(
    "took_place", TRIAL, "whether there is a trial behind this score", dtype="bool", fill=False
)

VARIABLES = {v.name: v for v in [*globals().values(), *PUPILS.values()] if isinstance(v, Variable)}


def check_limits(sizes: Mapping[Any, int], what: object) -> None:
    """Refuse, before anything is allocated, what is larger than msgaze is built for."""
    for limit, n, unit in (
        (MAX_PIXELS, int(sizes.get("y", 1)) * int(sizes.get("x", 1)), "pixels in a plane"),
        (MAX_BANDS, sizes.get("band", 0), "bands"),
        (
            MAX_TRIAL_LENGTH,
            max(sizes.get("sample", 0), sizes.get("fixation", 0)),
            "samples or fixations in a trial",
        ),
    ):
        if n > limit:
            raise InputError(
                f"{what} has {n:,} {unit}, past the limit of {limit:,}. Cut it into smaller parts."
            )


def bit_depth(cube: xr.DataArray | xr.Variable) -> int:
    """Of integer pixels. Arithmetic keeps attrs, so one that the type cannot hold is stale. Python's are 8 bits."""
    most = int(np.iinfo(cube.dtype).max).bit_length()
    return min(cube.attrs.get("bit_depth", 8 if most > 32 else most), most)


def recorded(ds: xr.Dataset) -> xr.DataArray | None:
    """Which trials took place, where the dataset says. `where` and `reindex` turn these flags into floats."""
    if RECORDED.name not in ds:
        return None
    flags = RECORDED.of(ds)
    return flags if flags.dtype == bool else flags == 1


def learnt_names(maps: xr.DataArray) -> list[str]:
    return [name for name in map(str, maps.coords) if name.startswith(LEARNT)]


def learnt(maps: xr.DataArray) -> xr.DataArray | None:
    """Whether any model behind these maps learnt from each scene; None where none says."""
    flags = [maps[name].reset_coords(drop=True) == 1 for name in learnt_names(maps)]
    each = [one.any([dim for dim in one.dims if dim != "scene"]) for one in flags]
    return reduce(or_, each) if each else None


def captures(data: xr.Dataset | xr.DataArray) -> np.ndarray:
    """What each scene was cut from: its `capture`, or else its label without the ending that `tile` gives."""
    names = np.atleast_1d(data["scene"].values if "scene" in {*data.dims, *data.coords} else 0)
    known = np.broadcast_to(data[CAPTURE.name].values if CAPTURE.name in _names(data) else "", len(names))
    return labels(
        [
            capture if isinstance(capture, str) and capture else re.sub(r"(_r\d+c\d+)+$", "", str(name))
            for name, capture in zip(names, known, strict=True)
        ]
    )


def marks(data: xr.Dataset | xr.DataArray) -> dict[str, bool]:
    """The attrs that call data made up, which all that derives from it keeps."""
    return {name: True for name in MARKS if data.attrs.get(name)}


def labels(values: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Labels as variable-length strings."""
    return np.array([str(value) for value in values], dtype=object)


def canvas(scenes: Sequence[str] | np.ndarray, sizes: Any) -> xr.Dataset:
    """An empty dataset for scenes of these (height, width), on one canvas that holds them all."""
    heights, widths = np.broadcast_to(np.asarray(sizes, np.int64), (len(scenes), 2)).T.copy()
    check_limits({"y": heights.max(), "x": widths.max()}, "The canvas that holds all scenes")
    coords = {"scene": labels(scenes), "height": HEIGHT.make(heights), "width": WIDTH.make(widths)}
    return xr.Dataset(coords=coords | {"y": np.arange(heights.max()), "x": np.arange(widths.max())})


def scenes(data: xr.Dataset | xr.DataArray) -> np.ndarray:
    """A record (label, height, width) per scene; a single one where `data` has no `scene` dim."""
    n = data.sizes.get("scene", 1)
    if n == 0:
        raise InputError("There are no scenes: the selection is empty.")
    table = np.empty(n, [("label", object), ("height", np.int64), ("width", np.int64)])
    table["label"] = data.coords["scene"].values if "scene" in data.coords else np.arange(n)
    for name, dim in (("height", "y"), ("width", "x")):
        if name in _names(data):
            if set(data[name].dims) - {"scene"} or not (data[name].values >= 1).all():
                raise InputError(
                    f"`{name}` must be one size for each scene, but is missing for some or varies over other dims. "
                    "Select the scenes that the dataset has."
                )
            table[name] = data[name].values
        elif dim in data.sizes and not _had_several(data, name):
            table[name] = data.sizes[dim]
        else:
            raise InputError(f"The scenes' {name} is unknown. Add a `{name}` coordinate over `scene`.")
        if dim in data.indexes and not np.array_equal(data[dim].values, np.arange(data.sizes[dim])):
            raise InputError(
                f"`{dim}` no longer counts pixels from 0, so positions would not match the images. "
                "Cut images together with their gaze, as tile does."
            )
        if data.sizes.get(dim, np.inf) < table[name].max():
            raise InputError(f"`{dim}` has {data.sizes[dim]} pixels, but `{name}` says {table[name].max()}.")
    return table


def _names(data: xr.Dataset | xr.DataArray) -> Mapping[Any, Any]:
    """`reset_coords` turns a dataset's coordinates into variables, where they mean the same."""
    return data.variables if isinstance(data, xr.Dataset) else data.coords


def _had_several(data: xr.Dataset | xr.DataArray, size: str) -> bool:
    then = data.encoding.get(AS_DRAWN)
    return then is not None and size in then.coords and np.ptp(then[size].values) > 0


def canvas_of(data: xr.Dataset | xr.DataArray) -> dict[str, int]:
    """The canvas for results: that of `data`, unless one of under half its area holds these scenes."""
    table = scenes(data)
    tight = {"y": int(table["height"].max()), "x": int(table["width"].max())}
    own = {dim: data.sizes.get(dim, n) for dim, n in tight.items()}
    return tight if 2 * tight["y"] * tight["x"] < own["y"] * own["x"] else own


def fingerprint(table: np.ndarray) -> str:
    """A text that changes with any record of `scenes`. Dask would pickle each label three times for this."""
    sizes = np.stack([table["height"], table["width"]]).tobytes()
    return hashlib.sha256(repr(table["label"].tolist()).encode() + sizes).hexdigest()[:32]


def check_planes(array: Any, what: str) -> xr.DataArray:
    if not isinstance(array, xr.DataArray):
        raise InputError(f"{what} must be a DataArray with dims y and x, not {type(array).__name__}.")
    if not set(PLANE) <= set(array.dims):
        raise InputError(f"{what} must have dims y and x, but has {array.dims}.")
    return array


def size_mismatch(what: object, size: Sequence[int], scene: object, expected: Sequence[int]) -> str:
    turned = " It may be transposed." if tuple(size) == tuple(expected)[::-1] else ""
    return (
        f"{what} is {size[0]}x{size[1]}, but scene {scene} is {expected[0]}x{expected[1]} "
        f"(height x width).{turned}"
    )


def check_same(array: xr.DataArray, like: xr.Dataset | xr.DataArray, dim: str, what: str) -> None:
    """Refuse an array that was selected for one label of `dim`, where `like` has another."""
    if dim in array.dims or dim not in array.coords or dim not in like.coords:
        return
    own, wanted = str(array[dim].item()), labels(np.atleast_1d(like[dim].values))
    if (wanted != own).any():
        raise InputError(
            f"{what} belongs to the {dim} {own}, but is to be used for {some(wanted[wanted != own], 3)}. Select the "
            f"same {dim} on both sides. If this is meant, drop the label: sel({dim}=..., drop=True)."
        )


def check_apart(array: xr.DataArray, truth: xr.DataArray, what: str) -> None:
    """Refuse to pair two lists of parameter values, such as sigmas, only because their dims have one name."""
    if "window" not in truth.dims:
        check_same(array, truth, "window", what)
    units = [
        set(np.ravel(side["window_unit"].values)) for side in (array, truth) if "window_unit" in side.coords
    ]
    if len(units) == 2 and "window" in array.dims and "window" in truth.dims and units[0] != units[1]:
        raise InputError(
            f"{what} have windows by {some(units[0])}, and the weights by {some(units[1])}. Use the same."
        )
    for dim in set(array.dims) & set(truth.indexes) - {*LABELLED, *PADDED}:
        if truth[dim].dtype.kind in "iuf":
            raise InputError(
                f"{what} and the ground truth both vary over {dim}. Select one value on one side, or get every "
                f'combination with rename({dim}="own_{dim}").'
            )


def match(array: xr.DataArray, indexes: Mapping[Any, Any], what: str) -> xr.DataArray:
    """Put `array` in the order of `indexes`. Labels that it lacks are an error, never dropped."""
    for dim, wanted in indexes.items():
        if dim not in array.dims:
            continue
        if dim not in array.indexes:
            if array.sizes[dim] != len(wanted):
                raise InputError(f"{what} has {array.sizes[dim]} unlabelled {dim}s, not {len(wanted)}.")
            continue
        have = array.indexes[dim]
        if have.equals(wanted):
            continue
        if not have.is_unique:
            raise InputError(f"{what} has the {dim} {some(have[have.duplicated()])} more than once.")
        found = have.get_indexer(wanted)
        if (found < 0).any():
            raise InputError(
                f"{what} lacks the {dim} {some(wanted[found < 0])} (it has {some(map(repr, have), 3)}). "
                "Add what is missing, or select the rest of the dataset."
            )
        run = (np.diff(found) == 1).all()
        array = array.isel({dim: slice(found[0], found[-1] + 1) if run else found})
    return array
