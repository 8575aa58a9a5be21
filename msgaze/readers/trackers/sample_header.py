"""Which format a table of samples has, by its column names."""

from collections.abc import Mapping
from dataclasses import replace

from msgaze.core.errors import choose, some
from msgaze.readers.tables import Unrecognised, key
from msgaze.readers.trackers import pupils
from msgaze.readers.trackers.columns import PIXELS, Columns, Header, Layout, not_in_pixels
from msgaze.readers.trackers.recording import PLACE

EYES = ("left_", "right_", "")
"""Prefixes of roles. The bare `x` and `y` are used where the eyes are not given apart."""
OWN = ("own_x", "own_y", "own_onset", "own_duration")
_POSITIONS = tuple(eye + axis for eye in EYES for axis in "xy")
PUPILS = tuple(eye + name for eye in EYES for name in pupils.COLUMNS)
BLINKS = tuple(f"{eye}blink" for eye in EYES)
TEXTS = (
    *(
        "observer",
        "recording",
        "task",
        "scene",
        "stimulus",
        "trial",
        "kind",
        "marker",
        "message",
        "sync",
        "eye",
    ),
    *(eye + role for eye in EYES for role in ("valid", "event", "pupil_found")),
)
NUMBERS = (
    "t",
    *_POSITIONS,
    *(f"{eye}fixation" for eye in EYES),
    "fixation_valid",
    "confidence",
    "period",
    *OWN,
    *PLACE,
    *PUPILS,
    *BLINKS,
)
_BESIDES = {
    *PUPILS,
    *BLINKS,
    *(f"{eye}pupil_found" for eye in EYES),
}  # Roles that only settle a tie between formats.
# Names that any table may have, and that therefore speak for no tracker.
_COMMON = {
    "time",
    "timestamp",
    "type",
    "trial",
    "stimulus",
    "image",
    "scene",
    "event",
    "participant",
    "confidence",
}


def eyes_of(roles: Mapping[str, object]) -> list[str]:
    return [eye for eye in EYES if f"{eye}x" in roles and f"{eye}y" in roles]


def recognise(names: list[str], formats: Mapping[str, Columns], mapped: Mapping[str, str]) -> Layout:
    """The format that explains most of a header. Mapped columns take the place of a format's own."""
    header, plain = Header(names), list(formats)[-1]
    given = {
        choose("gaze column", role, NUMBERS + TEXTS): header.mapped(name) for role, name in mapped.items()
    }
    options = {
        title: _find(header, columns, given)
        for title, columns in formats.items()
        if title == plain or _is_hinted(header, columns)
    }
    usable = [
        t for t, (columns, found) in options.items() if eyes_of(found) and set(columns.marks) <= set(found)
    ]
    title = max(
        usable or options,
        key=lambda t: (len(options[t][1].keys() - _BESIDES), bool(mapped) and t == plain, len(options[t][1])),
    )
    columns, found = options[title]
    if unknown := [mapped[role] for role, at in given.items() if not at]:
        raise Unrecognised(f"there is no column {some(map(repr, unknown))}. Correct `columns`.", len(found))
    if usable:
        header.refuse_twins({role: at for role, at in found.items() if role in ("t", *_POSITIONS, *given)})
        if columns.message_kind and "kind" in found:  # A message stands where a sample's values begin.
            found["message"] = [min(max(found["kind"] + found.get("trial", [])) + 1, len(names) - 1)]
        if "x" in mapped and columns.frame == "surface":  # Mapped positions are on the screen.
            columns = replace(columns, frame="screen")
        return header.layout(title, columns, found)
    if title == plain and "t" in found and all(other := [header.find(columns.names[axis]) for axis in "xy"]):
        raise Unrecognised(not_in_pixels(names[other[0][0][0]]), len(found) + 2)
    if len(found) < 2 and len(formats) > 1:
        raise Unrecognised(
            "this is no known tracker export. Map t, x and y under `columns` in a recipe.", len(found)
        )
    roles = [role for role in columns.marks if role not in found] or [
        "x" if "x" in columns.names else "left_x"
    ]
    raise Unrecognised(
        f"this looks like {title}, but lacks {some(columns.names[role].split('|')[0] for role in roles)} or its twin. "
        "Export that too, or map it under `columns` in a recipe.",
        len(found),
    )


def _is_hinted(header: Header, columns: Columns) -> bool:
    names = "|".join(names for role, names in columns.names.items() if role not in _BESIDES).split("|")
    return any(key(name) not in _COMMON and header.find(name) for name in names)


def _find(
    header: Header, columns: Columns, given: Mapping[str, list[int]]
) -> tuple[Columns, dict[str, list[int]]]:
    """The columns that each role could be."""
    taken = {i for at in given.values() for i in at}
    eyes = {role[:-1] for role in given if role in _POSITIONS}
    replaced = (*OWN, *(role for role in _POSITIONS if role[:-1] not in eyes)) if eyes else ()
    replaced += PUPILS if given.keys() & PUPILS else ()
    named = {
        role: header.find(names, role in NUMBERS)
        for role, names in columns.names.items()
        if role not in replaced
    }
    # Tobii exports a position in several frames under one name. The screen's is preferred, as it also
    # has the gaze beside the image.
    for allowed, changes in (
        (("", "norm", "normalized", *PIXELS[:-1]) if columns.unit else ("", *PIXELS[:-1]), {}),
        (("mcspx",), {"frame": "image"}),
        (("mcsnorm",), {"frame": "image", "unit": "norm"}),
    ):
        found = {}
        for role, spellings in named.items():
            free = (
                [i for i in at if i not in taken and (role not in _POSITIONS or header.units[i] in allowed)]
                for at in spellings
            )
            if at := next(filter(None, free), None):
                # Time in two units, as in time_ms and time_s, leaves no doubt.
                found[role] = [i for i in at if header.units[i] == header.units[at[0]]]
        found |= {role: at for role, at in given.items() if at}
        if eyes_of(found):
            return replace(columns, **changes), found  # type: ignore[arg-type]
    return columns, {role: at for role, at in found.items() if role not in _POSITIONS}
