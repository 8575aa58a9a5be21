"""From a lab's files to a store."""

import os
from pathlib import Path

from msgaze.errors import InputError, choose
from msgaze.readers.cubes import read_images
from msgaze.readers.fixations import read_fixations
from msgaze.readers.layouts import LAYOUTS
from msgaze.readers.parts import Parts
from msgaze.store.staging import refuse_existing
from msgaze.store.write import write_dataset

PathLike = str | os.PathLike[str]


def ingest(
    store: PathLike,
    *,
    images: PathLike | None = None,
    fixations: PathLike | None = None,
    layout: str | None = None,
    source: PathLike | None = None,
    sigma_px: float | None = None,
    weight: str | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Build a store, and return notes on what was left out."""
    refuse_existing(Path(store), overwrite)
    if layout and source and not (images or fixations):
        parts = LAYOUTS[choose("layout", layout, LAYOUTS)](Path(source))
    elif images and not (layout or source):
        scenes, others = read_images(images)
        parts = Parts(scenes)
        parts.note_files(others)
        if fixations:
            parts.add_fixations(read_fixations(fixations), fixations)
    else:
        raise InputError("Give --images with --fixations, or --layout with --source.")
    parts.settings |= {k: v for k, v in {"sigma_px": sigma_px, "weight": weight}.items() if v is not None}
    write_dataset(parts.assemble(), store, overwrite=overwrite)
    return parts.notes
