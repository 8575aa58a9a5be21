"""Saliency maps from images."""

import xarray as xr

from msgaze.imaging.bands import cube_of
from msgaze.models.resolve import Resolver, Source


def predict(
    images: xr.Dataset | xr.DataArray,
    model: Source = "rare",
    *,
    per_band: bool = False,
    per_window: bool = False,
) -> xr.DataArray:
    """A saliency map for each image, at its size.

    "readout" gives densities. The classic models give maps from 0 to 1, or NaN for an image that is flat, under 8x8
    pixels or has NaN in it, which `score` and `compare` pass on. A trained model's maps have a coordinate `learnt_...`,
    which marks the images that it learnt from; those scenes get no score.

    Parameters
    ----------
    images
        (scene, band, y, x): `rgb(ds)`, or a cube, whose bands then count together.
    model
        "readout" (pretrained, under the torch extra), "rare" (RARE2012-style), "signature" or "bms"; a model that
        `train` saved, or its folder; or your own, also
        as "package.module:name". That is a function of a float32 array (band, y, x), or a `torch.nn.Module`, which
        gets (1, band, y, x). It returns an array or tensor (y, x), which may have further axes of length 1, and is
        scaled to the image if it has the image's proportions. "center-bias" (of a dataset with gaze), "uniform" and
        finished maps are taken too.
    per_band
        Predict from each band alone, as an image with one band.
    per_window
        Give a readout model's density for each `window`, not their mixture. Score them under the same `weights.window`.

    Returns
    -------
    xarray.DataArray
        (scene, y, x), with `band` or `window` where asked for. NaN outside each scene.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.predict(mg.simulate.study(scenes=2).cube, "rare", per_band=True).dims
    ('scene', 'band', 'y', 'x')
    """
    like = images if isinstance(images, xr.Dataset) else cube_of(images).to_dataset(name="cube")
    return Resolver(like).predicted(model, images, per_band, per_window)
