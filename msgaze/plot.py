"""Plots. Each draws into `ax`, or into a new figure without one, and returns the axis."""

from msgaze.plots.charts import band_similarity, complexity_fit, conditions
from msgaze.plots.group_maps import difference
from msgaze.plots.pictures import band_gallery, overlay, scanpath, surface
from msgaze.plots.times import consistency_curve, contrast_histogram, strip

__all__ = [
    "band_gallery",
    "band_similarity",
    "complexity_fit",
    "conditions",
    "consistency_curve",
    "contrast_histogram",
    "difference",
    "overlay",
    "scanpath",
    "strip",
    "surface",
]
