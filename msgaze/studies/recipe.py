"""Recipes: how a lab's files become a store, as checked TOML. docs/recipes.md describes every key."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from msgaze.core.errors import InputError, choose, reading
from msgaze.gaze.detect import checked_options
from msgaze.gaze.screen import Screen
from msgaze.readers.collections.layouts import LAYOUTS
from msgaze.readers.folders import matching
from msgaze.readers.trackers.hints import DecimalMark, Eyes, TimeUnit, Unit
from msgaze.readers.trackers.registry import FORMATS

Share = Annotated[float, Field(ge=0, le=1)]


def _existing(path: Path, info: ValidationInfo) -> Path:
    path = (info.context or {}).get("root", Path()) / path.expanduser()
    matching(path)
    return path


Found = Annotated[Path, AfterValidator(_existing)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def given(self, *without: str) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None and name not in without}


class Images(_Section):
    path: Found
    pattern: str | None = None
    bands: list[str] | None = None
    wavelength_nm: list[PositiveFloat] | None = None
    bandwidth_nm: list[PositiveFloat] | None = None
    bit_depth: Annotated[int, Field(ge=1, le=32)] | None = None
    bit_shift: Annotated[int, Field(ge=0, le=31)] = 0
    band_axis: Annotated[int, Field(ge=-3, le=2)] | None = None
    variable: str | None = None


class Scenes(_Section):
    """The size of the scenes of a study without images."""

    height: PositiveInt
    width: PositiveInt


class Tiles(_Section):
    rows: PositiveInt
    cols: PositiveInt
    shown: bool
    label: str | None = None
    drop: list[str] = []
    min_complexity: NonNegativeFloat | None = None


class Collection(_Section):
    layout: Annotated[str, AfterValidator(lambda name: choose("layout", name, LAYOUTS))]
    source: Found
    split: str | None = None
    pattern: str | None = None
    mouse: bool = False


class Source(_Section):
    path: Found
    scene: str | None = None
    observer: str | None = None
    task: str | None = None
    format: Annotated[str, AfterValidator(lambda name: choose("format", name, FORMATS))] | None = None
    columns: dict[str, str] | None = None
    eyes: Eyes = "both"
    scene_variable: str | None = None
    time_unit: TimeUnit | None = None
    unit: Unit | None = None
    frame: Literal["screen", "image"] | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
    origin: Literal["top-left", "bottom-left", "center"] | None = None
    index_base: Literal[0, 1] = 0
    sheet: str | None = None


class Gaze(Source):
    valid: list[str | int] | None = None
    lost: tuple[float, float] | None = None


class TraitTable(_Section):
    """A table with a row for each observer, or for each scene."""

    path: Found
    label: str | None = None
    sheet: str | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None


class Detection(_Section):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float]
    method: str

    @model_validator(mode="after")
    def _check(self) -> Self:
        checked_options(self.method, self.given("method"))
        return self


class Exclude(_Section):
    min_valid_share: Share | None = None
    min_rate_hz: PositiveFloat | None = None
    max_precision_deg: PositiveFloat | None = None
    max_off_image_share: Share | None = None


class Drift(_Section):
    target: tuple[float, float] | None = None
    window_ms: tuple[float, float] | None = None
    max_offset_deg: PositiveFloat | None = None
    max_offset_px: PositiveFloat | None = None
    estimate_onsets: bool = False


class Heatmap(_Section):
    sigma_px: NonNegativeFloat | None = None
    sigma_deg: NonNegativeFloat | None = None
    radius_px: NonNegativeInt | None = None
    edge: Literal["reflect", "zero"] | None = None
    weight: str | None = None


class Recipe(_Section):
    title: str | None = None
    simulated: bool | None = None
    px_per_degree: PositiveFloat | None = None
    ignore: list[str] = []
    collection: Collection | None = None
    images: Images | None = None
    scenes: Scenes | None = None
    tiles: Tiles | None = None
    screen: Screen | None = None
    gaze: list[Gaze] = []
    fixations: list[Source] = []
    observer_table: TraitTable | None = None
    scene_table: TraitTable | None = None
    detection: Detection | None = None
    drift: Drift | None = None
    exclude: Exclude = Exclude()
    heatmap: Heatmap = Heatmap()


def read_toml(path: Path) -> dict[str, Any]:
    with reading(path, "TOML"):
        try:
            return tomllib.loads(path.read_text("utf-8-sig"))
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"{path} is not valid TOML: {error}. Write paths with forward slashes."
            ) from None


def checked(content: dict[str, Any], root: Path, name: object) -> Recipe:
    """A recipe with its paths below `root`, or one error that lists all its faults."""
    content = content | {
        key: [content[key]] for key in ("gaze", "fixations") if isinstance(content.get(key), dict)
    }
    content |= {
        key: {"path": content[key]}
        for key in ("observer_table", "scene_table")
        if isinstance(content.get(key), str)
    }
    faults = []
    if not {"collection", "images", "scenes"} & set(content):
        faults.append(
            "nothing says what the scenes are: give [images] (--images), [collection] (--layout) or [scenes] (--size)"
        )
    if "scenes" in content and {"collection", "images"} & set(content):
        faults.append("scenes: this section is only for a study without images")
    if isinstance(heatmap := content.get("heatmap"), dict) and {"sigma_px", "sigma_deg"} <= set(heatmap):
        faults.append("heatmap: give sigma_px or sigma_deg, not both")
    try:
        recipe = Recipe.model_validate(content, context={"root": root})
    except ValidationError as error:
        faults += [worded(fault, [Screen, Gaze, *_Section.__subclasses__()]) for fault in error.errors()]
    if len(faults) > 1:
        raise InputError("\n  ".join([f"{name} has {len(faults)} faults:", *faults]))
    if faults:
        raise InputError(f"{name}: {faults[0]}")
    return recipe


def worded(fault: Any, sections: list[type[BaseModel]]) -> str:
    """One of pydantic's errors as a line. `sections` have the keys to suggest for an unknown one."""
    where = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]).lstrip(
        "."
    )
    if fault["type"] == "extra_forbidden":
        known = {key for section in sections for key in section.model_fields}
        near = difflib.get_close_matches(fault["loc"][-1], known - {fault["loc"][-1]}, n=1)
        return f"{where}: unknown key" + (f"; did you mean {near[0]}?" if near else "")
    if fault["type"] in ("value_error", "missing"):
        return f"{where}: {fault['msg'].removeprefix('Value error, ').replace('Field required', 'this key is missing')}"
    return f"{where}: {fault['msg']}, not {fault['input']!r}"
