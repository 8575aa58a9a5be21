"""EyeLink ASC files. pymovements parses them; trials and labels are worked out here."""

import io
import re
import warnings
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

from msgaze import schema
from msgaze.errors import InputError, need, reading
from msgaze.readers import recording as rec
from msgaze.readers.delimited import open_bytes
from msgaze.readers.exports import GazeOptions

_IMAGE = re.compile(r"!V IMGLOAD \w+ (.+?\.\w{3,4})(?:\s|$)")


def read_eyelink(path: Path, options: GazeOptions) -> rec.Recording:
    """A trial runs from a TRIALID message to the next, or is a recording block where there are none."""
    pymovements = need("pymovements", "eyelink")
    with reading(path, "an EyeLink ASC file"), open_bytes(path) as file:
        text = file.read().decode(options.encoding or "latin-1")
    blocks = list(re.finditer(r"^START\s.*?^END\s", text, re.MULTILINE | re.DOTALL))
    if not blocks or re.search(r"^START\s", text[blocks[-1].end() :], re.MULTILINE):
        fault = (
            "is cut short: a recording has no END"
            if re.search(r"^START\s", text, re.MULTILINE)
            else "holds no recording"
        )
        raise InputError(f"{path} {fault}. Convert the EDF file again with edf2asc.")
    marks = [m.start() for m in re.finditer(r"^MSG\s+[\d.]+\s+(?:-?\d+\s+)?TRIALID\b", text, re.MULTILINE)]
    marks = marks or [block.start() for block in blocks]
    parts, rows, line = [], [], 1
    for number, (before, start, stop) in enumerate(
        zip([0, *marks], marks, [*marks[1:], len(text)], strict=False)
    ):
        line += text.count("\n", before, start)
        # pymovements takes one set of eyes for a whole file, so each block is parsed on its own.
        with reading(path, "an EyeLink ASC file"), warnings.catch_warnings(action="ignore"):
            found = [_block(pymovements, b[0], options.eyes) for b in blocks if start <= b.start() < stop]
        if found := [block for block in found if block is not None]:
            parts += found
            described = _described(path, text[start:stop], number, options.scene_variable)
            rows.append(
                {"row": line, "n": sum(len(block["t"]) for block in found), "onset": found[0]["t"][0]}
                | described
            )
    if not parts:
        raise InputError(
            f"{path} holds no samples of the chosen eye. Convert the EDF file again, with samples."
        )
    samples = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    samples["fixation"] = rec.number_runs(samples["event"])
    trials = pd.DataFrame(rows).set_index("row")
    recording = rec.Recording(
        str(path), samples, trials, options.frame or "screen", [f"{path.name}: read as EyeLink"]
    )
    rec.apply_eye_rule(recording, "any", np.zeros(len(trials), int))
    rec.from_onsets(recording, trials["onset"].to_numpy(float))
    return recording


def _described(path: Path, text: str, number: int, variable: str | None) -> dict[str, Any]:
    """A trial's scene, and its onset where a SYNCTIME message gives one."""
    if variable:
        if not (named := re.search(rf"!V TRIAL_VAR {re.escape(variable)} (.+)", text)):
            raise InputError(
                f"{path}: trial {number + 1} has no TRIAL_VAR {variable}. Correct `scene_variable`."
            )
    else:
        named = _IMAGE.search(text) or re.search(r"TRIALID\s(.+)", text)
    found: dict[str, Any] = {"scene": PureWindowsPath(named[1].strip()).name if named else str(number + 1)}
    if sync := re.search(r"^MSG\s+([\d.]+)\s+(-?\d+)?\s*SYNCTIME", text, re.MULTILINE):
        found["onset"] = float(sync[1]) - int(sync[2] or 0)  # The offset is how late the message was sent.
    return found


def _block(pymovements: Any, text: str, rule: str) -> dict[str, np.ndarray] | None:
    sides = [side for side in ("left", "right") if side.upper() in text[: text.index("\n")]]
    chosen = [side for side in sides if rule in (side, "both", "any")]
    if not chosen or not re.search(r"^\d", text, re.MULTILINE):
        return None
    # pymovements loses the rate where remote mode's HTARGET stands before it.
    gaze = pymovements.gaze.from_asc(io.StringIO(re.sub(r"\sHTARGET\b", "", text) + "\n"), events=True)
    t = _ms(gaze.samples["time"])
    pixels = gaze.samples["pixel"].explode().to_numpy().reshape(len(t), -1, 2)
    block = rec.join_eyes([tuple(pixels[:, sides.index(side)].T) for side in chosen])
    if rule == "both":
        lost = block["seen"] != 2 ** len(chosen) - 1
        block["x"][lost] = block["y"][lost] = np.nan
    # A sample is a fixation where every eye rests, and a saccade or blink where any eye has one.
    events, event = gaze.events.frame, np.full(len(t), schema.EVENTS.index("other"), np.int8)
    kinds, eyes = events["name"].to_numpy(), events["eye"].to_numpy()
    for kind in ("fixation", "saccade", "blink"):
        of_kind = (kinds == f"{kind}_eyelink") & np.isin(eyes, chosen)
        onsets, offsets = (np.sort(_ms(events[name])[of_kind]) for name in ("onset", "offset"))
        covering = np.searchsorted(onsets, t, "right") - np.searchsorted(offsets, t, "left")
        event[covering >= (len(chosen) if kind == "fixation" else 1)] = schema.EVENTS.index(kind)
    return block | {"t": t, "event": event}


def _ms(column: Any) -> np.ndarray:
    values = column.to_numpy()
    return values / np.timedelta64(1, "ms") if values.dtype.kind == "m" else values.astype(float)
