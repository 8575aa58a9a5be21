"""What a study says about its observers, scenes and tasks, as coordinates."""

import xarray as xr

from msgaze.core import grouping, repeats, schema
from msgaze.gaze import areas
from msgaze.imaging import complexity
from msgaze.metrics.definitions import METRICS
from msgaze.readers.traits import Traits

_DIMS = (
    "area component field gaussian half_life_ms level measure metric model pair predictor query rank saccade "
    "sigma_deg sigma_px radius_px subset target tile to_area truth weight weighting weights window"
)
_RESULTS = (
    "a amplitude_deg amplitude_px b baseline_mm blinks change_mm cluster difference dilation "
    "direction direction_deg duration duration_ms effect error_deg error_px fixation_ms fixations high "
    "index length low maps mean mean_a mean_b mean_mm n n_a n_b off_image_share on_image onset_ms p "
    "paired position precision_deg precision_px rate_hz samples scanmatch shape spread_px t valid_share "
    "visits explained missed p_holm p_next scenes zoom onset"
)
RESERVED = {
    *schema.VARIABLES,
    *schema.LABELLED,
    *schema.PADDED,
    *repeats.NAMES,
    *METRICS,
    *areas.MEASURES,
    *complexity.MEASURES,
    *_DIMS.split(),
    *_RESULTS.split(),
}
"""The names of operators' dims and results, which a coordinate would clash with."""


def annotated(ds: xr.Dataset, tables: list[Traits]) -> tuple[xr.Dataset, list[str]]:
    """The dataset with its tasks' conditions and the tables' columns, and notes for the user."""
    ds, notes = repeats.with_repeats(ds), []
    if grouping.has_slots(ds):
        ds = ds.assign_coords(observer=ds["observer"].assign_attrs(grouping.SLOTS).variable)
    for table in tables:
        ds, more = table.added_to(ds, RESERVED)
        notes += more
    return ds, notes
