"""The tracker formats, as data. A new one is an entry in TRACKERS."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from msgaze.errors import InputError, choose, some
from msgaze.gaze.screen import Screen
from msgaze.readers.fixations import MS
from msgaze.readers.tables import Unrecognised, key, name_and_unit

EYES = ("left_", "right_", "")
"""Column prefixes. The bare `x` and `y` are used where the eyes are not given apart."""
PLACE = ("media_x", "media_y", "media_width", "media_height", "image_width", "image_height")
TEXTS = (
    *("observer", "recording", "task", "scene", "trial", "event", "sensor", "marker"),
    *(f"{eye}valid" for eye in EYES),
)
NUMBERS = ("t", *(eye + axis for eye in EYES for axis in "xy"), "fixation", "fixation_valid", *PLACE)
_SCREEN_UNITS = ("", "px", "adcspx", "rcspx", "dacspx")


@dataclass(frozen=True)
class Tracker:
    """`columns` gives each role's names, the preferred first. `marks` are the roles that identify the format."""

    title: str
    columns: Mapping[str, str]  # Alternative names are separated by "|".
    marks: tuple[str, ...] = ("t",)
    time_unit: str | None = "ms"  # None where it is ms or μs, and the file may not say.
    unit: str = "px"  # Or "norm": shares of the screen.
    frame: str = "screen"  # Or "image".
    valid: tuple[str, ...] = ("1", "true", "valid")
    lost: tuple[float, float] | None = None
    not_media: tuple[str, ...] = ()


def _both(template: str, left: str, right: str) -> dict[str, str]:
    sides = {"left_": left, "right_": right}
    return {eye + axis: template.format(eye=name, axis=axis) for eye, name in sides.items() for axis in "xy"}


_STUDIO = {
    **_both("GazePoint{eye}{axis}|GazePoint{axis}{eye}", "Left", "Right"),
    "x": "GazePointX",
    "y": "GazePointY",
    "left_valid": "ValidityLeft",
    "right_valid": "ValidityRight",
    "fixation": "FixationIndex",
    "media_x": "MediaPosX",
    "media_y": "MediaPosY",
    "media_width": "MediaWidth",
    "media_height": "MediaHeight",
}

TRACKERS = {
    "tobii-studio-2": Tracker(
        "Tobii Studio 2",
        _STUDIO | {"t": "Timestamp", "scene": "StimuliName", "marker": "Event"},
        marks=("t", "left_valid"),
        valid=("0", "1"),
        not_media=("no media",),
    ),
    "tobii-pro-lab": Tracker(
        "Tobii Pro Lab",
        {
            "t": "Recording timestamp",
            **_both("Gaze point {eye} {axis}", "left", "right"),
            "x": "Gaze point X",
            "y": "Gaze point Y",
            "left_valid": "Validity left",
            "right_valid": "Validity right",
            "observer": "Participant name",
            "recording": "Recording name",
            "scene": "Presented Media name|Presented Stimulus name",
            "sensor": "Sensor",
            "marker": "Event",
            "event": "Eye movement type",
            "fixation": "Eye movement type index",
            "media_x": "Presented Media position X",
            "media_y": "Presented Media position Y",
            "media_width": "Presented Media width",
            "media_height": "Presented Media height",
            "image_width": "Original Media width",
            "image_height": "Original Media height",
        },
        time_unit=None,
        not_media=("eyetracker calibration", "calibration"),
    ),
    "tobii-studio-3": Tracker(
        "Tobii Studio 3",
        _STUDIO
        | {
            "t": "RecordingTimestamp",
            "observer": "ParticipantName",
            "recording": "RecordingName",
            "scene": "MediaName",
            "marker": "StudioEvent",
            "event": "GazeEventType",
        },
        valid=("0", "1"),
        not_media=("no media",),
    ),
    "tobii-sdk": Tracker(
        "a Tobii SDK dump",
        {
            "t": "RelTimestamp",
            **_both("{eye}GazePos2d{axis}", "L", "R"),
            "left_valid": "LValidity",
            "right_valid": "RValidity",
        },
        unit="norm",
        valid=("0", "1"),
        lost=(-1, -1),
    ),
    "tobii-pro-sdk": Tracker(
        "a Tobii Pro SDK dump",
        {
            "t": "system_time_stamp|device_time_stamp",
            **_both("{eye}_gaze_point_on_display_area_{axis}", "left", "right"),
            "left_valid": "left_gaze_point_validity",
            "right_valid": "right_gaze_point_validity",
        },
        time_unit="us",
        unit="norm",
    ),
    "gazepoint": Tracker(
        "Gazepoint",
        {
            "t": "TIME",
            "x": "BPOGX",
            "y": "BPOGY",
            "valid": "BPOGV",
            "fixation": "FPOGID",
            "fixation_valid": "FPOGV",
            "scene": "MEDIA_NAME",
        },
        time_unit="s",
        unit="norm",
    ),
    "smi": Tracker(
        "SMI-style samples", {"t": "Time", **_both("{eye} POR {axis}", "L", "R")}, time_unit="us", lost=(0, 0)
    ),
    "table": Tracker(
        "a plain table",
        {
            "t": "t|time|timestamp|t_ms|time_ms",
            "x": "x|gaze_x",
            "y": "y|gaze_y",
            "scene": "scene|image|stimulus",
            "observer": "observer|subject|participant",
            **{role: role for role in ("task", "trial", "event", "fixation", "valid")},
        },
    ),
}


@dataclass(frozen=True)
class Layout:
    """A header's format, and the position of each role's column."""

    tracker: Tracker
    at: dict[str, int]

    @property
    def eyes(self) -> list[str]:
        return [eye for eye in EYES if f"{eye}x" in self.at and f"{eye}y" in self.at]


def recognise(names: list[str], format: str | None, mapped: Mapping[str, str]) -> Layout:
    """The format that explains most of a header. Mapped columns take the place of a format's own."""
    parsed = [name_and_unit(name) for name in names]
    by_name: dict[str, list[int]] = {}
    for i, (base, _) in enumerate(parsed):
        by_name.setdefault(base, []).append(i)
    whole = {key(name): i for i, name in reversed(list(enumerate(names)))}
    given = {
        choose("gaze column", role, NUMBERS + TEXTS): whole.get(key(name)) for role, name in mapped.items()
    }
    options = []
    for tracker in [TRACKERS[format]] if format else TRACKERS.values():
        candidates = {
            role: [i for name in spellings.split("|") for i in by_name.get(key(name), [])]
            for role, spellings in tracker.columns.items()
        }
        options.append(_layout(tracker, candidates, [unit for _, unit in parsed], given))
    usable = [o for o in options if o.eyes and all(role in o.at for role in o.tracker.marks)]
    # A mapped table is plain unless a format explains columns beyond the mapped ones.
    best = max(usable or options, key=lambda o: (len(o.at), bool(mapped) and o.tracker == TRACKERS["table"]))
    if unknown := [mapped[role] for role, i in given.items() if i is None]:
        raise Unrecognised(f"there is no column {some(map(repr, unknown))}. Correct `columns`.", len(best.at))
    if usable:
        unit = parsed[best.at["t"]][1]
        return Layout(replace(best.tracker, time_unit=unit), best.at) if unit in MS else best
    if len(best.at) < 2 and not format:
        raise Unrecognised(
            "this is no known tracker export. Map t, x and y under `columns` in a recipe.", len(best.at)
        )
    roles = [role for role in best.tracker.marks if role not in best.at] or [
        "x" if "x" in best.tracker.columns else "left_x"
    ]
    lacking = some(best.tracker.columns[role].split("|")[0] for role in roles)
    raise Unrecognised(
        f"this looks like {best.tracker.title}, but lacks {lacking} or its twin. Export that too, or map it "
        "under `columns` in a recipe.",
        len(best.at),
    )


def _layout(
    tracker: Tracker, candidates: dict[str, list[int]], units: list[str], given: dict[str, int | None]
) -> Layout:
    # Tobii exports a position in several frames under one name. The screen's is preferred, as it also
    # has the gaze beside the image.
    for allowed, frame, unit in (
        (_SCREEN_UNITS, tracker.frame, tracker.unit),
        (("mcspx",), "image", "px"),
        (("mcsnorm",), "image", "norm"),
    ):
        at = {}
        for role, found in candidates.items():
            position = role.removeprefix("left_").removeprefix("right_") in ("x", "y")
            if found := [i for i in found if not position or units[i] in allowed]:
                at[role] = found[0]
        if any(role.endswith("x") and role != "media_x" for role in given):
            at = {role: i for role, i in at.items() if role not in NUMBERS[1:7]}
        layout = Layout(
            replace(tracker, frame=frame, unit=unit),
            at | {r: i for r, i in given.items() if i is not None},
        )
        if layout.eyes:
            return layout
    return Layout(
        tracker, {role: found[0] for role, found in candidates.items() if found and role not in NUMBERS[1:7]}
    )


def screen_size(path: object, screen: Screen | None) -> list[float]:
    if screen is None or screen.width_px is None or screen.height_px is None:
        raise InputError(
            f"{path} gives gaze as shares of the screen, and the screen size is missing. Give width_px and "
            "height_px under [screen] in a recipe, or as screen=Screen(...)."
        )
    return [screen.width_px, screen.height_px]
