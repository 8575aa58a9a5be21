"""Every format of gaze file. A new one is an entry in FORMATS, and its name in FormatName."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgaze.readers.trackers import coco, eyelink, lund, physio, pupils
from msgaze.readers.trackers.columns import OBSERVER, Columns
from msgaze.readers.trackers.hints import Options
from msgaze.readers.trackers.recording import Recording

FormatName = Literal[
    "tobii-studio-2", "tobii-studio-3", "tobii-pro-lab", "tobii-sdk", "tobii-pro-sdk", "gazepoint", "smi",
    "smi-begaze", "eyelink", "data-viewer", "pupil-core", "pupil-neon", "bids", "coco", "lund", "table",
]  # fmt: skip
Reader = Columns | Callable[[Path, Options], Recording]


@dataclass(frozen=True)
class Format:
    """How a format's samples and its fixations are read: as a table with these columns, or by a function."""

    title: str
    samples: Reader | None = None
    fixations: Reader | None = None
    name: str | None = None  # An expression for its files' names. Tables are recognised by their columns.


def _both(template: str, left: str, right: str) -> dict[str, str]:
    sides = {"left_": left, "right_": right}
    return {eye + axis: _xy(template, name)[axis] for eye, name in sides.items() for axis in "xy"}


def _xy(template: str, eye: str = "") -> dict[str, str]:
    return {axis: template.format(axis=axis.upper(), eye=eye) for axis in "xy"}


_PLAIN = {"scene": "scene|image|stimulus", "observer": OBSERVER, "task": "task"}
_STUDIO = {
    **_both("GazePoint{eye}{axis}|GazePoint{axis}{eye}", "Left", "Right"),
    **_xy("GazePoint{axis}"),
    "left_valid": "ValidityLeft",
    "right_valid": "ValidityRight",
    "fixation": "FixationIndex",
    "media_x": "MediaPosX",
    "media_y": "MediaPosY",
    "media_width": "MediaWidth",
    "media_height": "MediaHeight",
    **pupils.names("Left", "Right", mm="Pupil{eye}"),
}
_BEGAZE = {"observer": "Participant", "scene": "Stimulus", "trial": "Trial"}
_VIEWER = {
    "scene": _PLAIN["scene"],
    "observer": "RECORDING_SESSION_LABEL|DATA_FILE|Session_Name_",
    "period": "IP_START_TIME",
    "trial": "TRIAL_INDEX|TRIAL_LABEL",
}
_CLOUD = {"observer": "recording id", "trial": "section id"}

FORMATS = {
    "tobii-studio-2": Format(
        "Tobii Studio 2",
        Columns(
            _STUDIO | {"t": "Timestamp", "scene": "StimuliName", "marker": "Event"},
            marks=("t", "left_valid"),
            valid=("0", "1"),
            not_media=("no media",),
        ),
    ),
    "tobii-pro-lab": Format(
        "Tobii Pro Lab",
        Columns(
            {
                "t": "Recording timestamp",
                **_both("Gaze point {eye} {axis}", "left", "right"),
                **_xy("Gaze point {axis}"),
                "left_valid": "Validity left",
                "right_valid": "Validity right",
                "observer": "Participant name",
                "recording": "Recording name",
                "scene": "Presented Media name|Presented Stimulus name",
                "stimulus": "Presented Stimulus name",
                "kind": "Sensor",
                "marker": "Event",
                "event": "Eye movement type",
                "fixation": "Eye movement type index",
                "media_x": "Presented Media position X",
                "media_y": "Presented Media position Y",
                "media_width": "Presented Media width",
                "media_height": "Presented Media height",
                "image_width": "Original Media width",
                "image_height": "Original Media height",
                **pupils.names("left", "right", mm="Pupil diameter {eye}"),
                "pupil_mm": "Pupil diameter filtered",
            },
            time_unit=None,
            kind="Eye Tracker",
        ),
    ),
    "tobii-studio-3": Format(
        "Tobii Studio 3",
        Columns(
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
    ),
    "tobii-sdk": Format(
        "a Tobii SDK dump",
        Columns(
            {
                "t": "RelTimestamp",
                **_both("{eye}GazePos2d{axis}", "L", "R"),
                "left_valid": "LValidity",
                "right_valid": "RValidity",
                **pupils.names("L", "R", mm="{eye}PupilDm"),
            },
            unit="norm",
            valid=("0", "1"),
            lost=(-1, -1),
        ),
    ),
    "tobii-pro-sdk": Format(
        "a Tobii Pro SDK dump",
        Columns(
            {
                "t": "system_time_stamp|device_time_stamp",
                **_both(
                    "{eye}_gaze_point_on_display_area_{axis}|{eye}_gaze_point_on_display_area",
                    "left",
                    "right",
                ),
                "left_valid": "left_gaze_point_validity",
                "right_valid": "right_gaze_point_validity",
                **pupils.names("left", "right", mm="{eye}_pupil_diameter", found="{eye}_pupil_validity"),
            },
            time_unit="us",
            unit="norm",
        ),
    ),
    "gazepoint": Format(
        "Gazepoint",
        Columns(
            {
                "t": "TIME",
                **_xy("BPOG{axis}"),
                "valid": "BPOGV",
                "fixation": "FPOGID",
                "fixation_valid": "FPOGV",
                "scene": "MEDIA_NAME",
                "own_x": "FPOGX",
                "own_y": "FPOGY",
                "own_onset": "FPOGS",
                "own_duration": "FPOGD",
                **pupils.names("L", "R", mm="{eye}PMM", px="{eye}PD", found="{eye}PMMV|{eye}PV"),
                "blink": "BKID",
            },
            time_unit="s",
            unit="norm",
        ),
        Columns(
            _PLAIN
            | _xy("FPOG{axis}")
            | {
                "scene": "MEDIA_NAME",
                "onset": "FPOGS",
                "duration": "FPOGD",
                "index": "FPOGID",
                "valid": "FPOGV",
            },
            marks=("x", "index"),
            time_unit="s",
            unit="norm",
            per_frame="last",
            runs_on=True,
        ),
    ),
    "smi": Format(
        "SMI's text export",
        Columns(
            {
                "t": "Time",
                **_both("{eye} POR {axis}", "L", "R"),
                **_xy("B POR {axis}"),
                "left_event": "L Event Info",
                "right_event": "R Event Info",
                "event": "B Event Info",
                **pupils.names(
                    "L",
                    "R",
                    mm="{eye} Mapped Diameter|{eye} Pupil Diameter",
                    px="{eye} Dia|{eye} Diam|{eye} Dia X",
                    area="{eye} Area",
                ),
                "kind": "Type",
                "scene": "Stimulus",
                "trial": "Trial",
            },
            time_unit="us",
            lost=(0, 0),
            not_media=("-", "validation"),
            kind="smp",
            message_kind="msg",
        ),
        Columns(
            {
                **_xy("Location {axis}"),
                "kind": "Event Type",
                "eye": "Event Type",
                "trial": "Trial",
                "onset": "Start",
                "duration": "Duration",
                "message": "End",  # A user event has its text there.
            },
            marks=("kind", "x", "onset", "duration"),
            time_unit="us",
            lost=(0, 0),
            kind="fixation",
            message_kind="user",
            clock=True,
        ),
    ),
    "smi-begaze": Format(
        "BeGaze 3",
        Columns(
            {
                "t": "RecordingTime",
                **_both("Point of Regard {eye} {axis}", "Left", "Right"),
                **_xy("Point of Regard Binocular {axis}"),
                "left_event": "Category Left",
                "right_event": "Category Right",
                "event": "Category Binocular",
                **pupils.names("Left", "Right", mm="Pupil Diameter {eye}"),
                "pupil_mm": "Pupil Diameter Binocular",
                "kind": "Category Group",
                **_BEGAZE,
            },
            lost=(0, 0),
            not_media=("-", "validation"),
            kind="eye",
        ),
        Columns(
            {
                **_xy("Fixation Position {axis}"),
                "kind": "Category",
                "eye": "Eye L/R",
                "onset": "Event Start Trial Time",
                "duration": "Event Duration",
                **_BEGAZE,
            },
            marks=("x", "duration"),
            not_media=("-", "validation"),
            kind="fixation",
        ),
    ),
    "eyelink": Format("EyeLink", eyelink.read_samples, eyelink.read_fixations, r".*\.asc"),
    "data-viewer": Format(
        "a Data Viewer report",
        Columns(
            {
                "t": "TIMESTAMP",
                **_both("{eye}_GAZE_{axis}", "LEFT", "RIGHT"),
                **_xy("AVERAGE_GAZE_{axis}"),
                "left_fixation": "LEFT_FIX_INDEX",
                "right_fixation": "RIGHT_FIX_INDEX",
                "sync": "SAMPLE_MESSAGE",
                **pupils.names("LEFT", "RIGHT", size="{eye}_PUPIL_SIZE"),
                "pupil_size": "AVERAGE_PUPIL_SIZE",
                "left_blink": "LEFT_IN_BLINK",
                "right_blink": "RIGHT_IN_BLINK",
                **_VIEWER,
            },
            not_media=(".", "undefined"),
            variables=True,
            eyes_change=True,
        ),
        Columns(
            {
                **_xy("CURRENT_FIX_{axis}"),
                "onset": "CURRENT_FIX_START",
                "duration": "CURRENT_FIX_DURATION",
                "end": "CURRENT_FIX_END",
                "trial_start": "TRIAL_START_TIME",
                "index": "CURRENT_FIX_INDEX",
                "eye": "EYE_USED",
                **_VIEWER,
            },
            marks=("x",),
            not_media=(".", "undefined"),
            variables=True,
        ),
    ),
    "pupil-core": Format(
        "a Pupil Player surface",
        Columns(
            {
                "t": "gaze_timestamp",
                **_xy("{axis}_norm"),
                "confidence": "confidence",
                "on_surface": "on_surf|on_srf",
            },
            marks=("t", "on_surface"),
            time_unit="s",
            unit="norm",
            origin="bottom-left",
            frame="surface",
            unordered=True,
        ),
        Columns(
            {
                **_PLAIN,
                **_xy("norm_pos_{axis}"),
                "onset": "start_timestamp",
                "duration": "duration",
                "index": "fixation_id|id",
                "on_surface": "on_surf|on_srf",  # The scene camera's own fixations have all but this.
            },
            marks=("x", "index", "on_surface"),
            time_units={"onset": "s", "duration": "ms"},
            unit="norm",
            origin="bottom-left",
            frame="surface",
            clock=True,
            per_frame="mean",
        ),
    ),
    "pupil-neon": Format(
        "a Pupil Cloud or Neon Player surface",
        Columns(
            {"t": "timestamp", **_xy("gaze position on surface {axis}"), "fixation": "fixation id", **_CLOUD},
            time_unit="ns",
            unit="norm",
            frame="surface",
        ),
        Columns(
            {
                **_xy("fixation {axis}"),
                "onset": "start timestamp",
                "duration": "duration",
                "index": "fixation id",
                "on_surface": "fixation detected on surface",
                **_CLOUD,
            },
            marks=("x", "on_surface"),
            unit="norm",
            frame="surface",
            clock=True,
        ),
    ),
    "bids": Format("BIDS", physio.read_samples, physio.read_fixations, physio.NAME),
    "coco": Format("COCO scanpaths", fixations=coco.read_fixations, name=r".*\.json"),
    "lund": Format("a Lund recording", lund.read_samples, name=r".*\.mat"),
    # Last, as it is what any other table is taken for.
    "table": Format(
        "a plain table",
        Columns(
            {
                "t": "t|time|timestamp",
                **_xy("{axis}|gaze_{axis}|position|gaze_position"),
                **_PLAIN,
                **{role: role for role in ("trial", "event", "fixation", "valid", "eye")},
                "pupil_diameter": "pupil_diameter",
                "pupil_area": "pupil_area",
                "pupil_size": "pupil_size|pupil",
            },
            plain=True,
            origin=None,
        ),
        Columns(
            {
                **_PLAIN,
                **_xy("{axis}|fixation_{axis}|fix_{axis}|position|fixation_position"),
                "trial": "trial",
                "onset": "onset|fixation_onset",
                "duration": "duration|fixation_duration|fix_duration",
                "index": "index|fixation_index|order",
                "eye": "eye",
                "event": "event|event_type|eye_movement_type|type",
            },
            marks=(),
            origin=None,
            frame="image",
            frame_assumed=True,
        ),
    ),
}
