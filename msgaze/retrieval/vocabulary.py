"""Visual words: whitened local features, each assigned to the nearest of many centres."""

from functools import partial

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, need
from msgaze.core.names import PathLike
from msgaze.models.learned.saved import BACKBONE
from msgaze.retrieval.features import DIMS, WHOLE, local_features
from msgaze.retrieval.locations import CELLS

_PARTS = {"mean": ("channel",), "axes": ("channel", "component"), "centers": ("word", "component")}
_WORDS, _LOCATIONS_PER_WORD = 25_000, 50
_MOST_SCENES, _MOST_LOCATIONS = 1000, 500_000  # That a vocabulary is fitted to: 1 GB each.


def build_index(
    images: xr.Dataset | xr.DataArray,
    *,
    words: int | None = None,
    seed: int = 0,
    backbone: PathLike = BACKBONE,
    device: str = "cpu",
) -> xr.Dataset:
    """What `search` needs of a collection: a vocabulary, and each scene's `words`. `write_dataset` saves it.

    This computes the features of up to 1,000 scenes and fits the vocabulary to them. The words stay lazy.

    Parameters
    ----------
    images, backbone, device
        As in `local_features`.
    words
        As in `fit_vocabulary`.
    seed
        For the choice of scenes, and for the fit.

    Returns
    -------
    mean, axes, centers
        The vocabulary, as from `fit_vocabulary`.
    words (scene, row, column)
        As from `assign_words`.
    """
    need("sklearn", "torch")
    features_of = partial(local_features, backbone=backbone, device=device)
    sampled = np.random.default_rng(seed).permutation(len(schema.scenes(images))) < _MOST_SCENES
    sample = features_of(images if sampled.all() else images.isel(scene=sampled)).compute()
    vocabulary = fit_vocabulary(sample, words=words, seed=seed)
    assigned = assign_words(sample, vocabulary)
    if not sampled.all():
        rest = features_of(images.isel(scene=~sampled))
        assigned = xr.concat([assigned, assign_words(rest, vocabulary)], "scene").sel(scene=images["scene"])
    return vocabulary.assign(words=assigned).assign_attrs(schema.marks(images))


def fit_vocabulary(features: xr.DataArray, *, words: int | None = None, seed: int = 0) -> xr.Dataset:
    """The whitening (`mean`, `axes`) and the k-means `centers` of local features. This computes them.

    Parameters
    ----------
    features
        The result of `local_features`.
    words
        The number of words: by default SalBoW's 25,000, or one for every 50 locations where that is fewer.
    seed
        For the choice of locations, and for k-means.

    Returns
    -------
    mean (channel), axes (channel, component)
        What to subtract from a feature of unit length, and what to multiply it by, to whiten it.
    centers (word, component)
        The words, in the whitened space.
    """
    need("sklearn", "torch")
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.decomposition import PCA

    grids, rng = features.transpose(..., *DIMS).values, np.random.default_rng(seed)
    grids = grids.reshape(-1, *grids.shape[-3:])
    zoom = _zoom(features)
    total, each = zoom**2 * int(np.isfinite(grids[..., 0]).sum()), -(-_MOST_LOCATIONS // len(grids))
    sample = np.concatenate([rng.permutation(_locations(grid, zoom)[0])[:each] for grid in grids])
    words = max(2, min(_WORDS, total // _LOCATIONS_PER_WORD)) if words is None else words
    if not 2 <= words <= len(sample) or not np.ptp(sample, axis=0).any():
        raise InputError(f"{words:,} words cannot be fitted to these {len(sample):,} locations. Add images.")
    pca = PCA(svd_solver="covariance_eigh").fit(sample)
    kept = pca.explained_variance_ > 1e-5 * pca.explained_variance_[0]  # Dead channels would be all noise.
    axes = np.ascontiguousarray(pca.components_[kept].T / np.sqrt(pca.explained_variance_[kept]))
    sample -= pca.mean_
    means = MiniBatchKMeans(
        words, init="random", n_init=1, batch_size=8192, max_iter=5, compute_labels=False, random_state=seed
    ).fit(_unit(sample @ axes))
    parts = zip(_PARTS.items(), (pca.mean_, axes, means.cluster_centers_), strict=True)
    return xr.Dataset({name: (dims, values) for (name, dims), values in parts}, attrs={"seed": seed})


def assign_words(features: xr.DataArray, vocabulary: xr.Dataset) -> xr.DataArray:
    """The nearest word at each location of the enlarged features: (scene, row, column), padded with -1.

    Parameters
    ----------
    features
        The result of `local_features`.
    vocabulary
        The result of `fit_vocabulary` or of `build_index`.

    Returns
    -------
    words (scene, row, column)
        Lazy positions along `word`, on a grid twice as fine as that of `features`.
    """
    inputs = {name: blocks.Input(vocabulary[name], dims) for name, dims in _PARTS.items()}
    kernel, features = partial(_words, _zoom(features)), features.drop_vars(WHOLE, errors="ignore")
    inputs["features"] = blocks.Input(features, DIMS)
    out = {"row": 2 * CELLS, "column": 2 * CELLS}
    return blocks.per_scene(kernel, inputs, features, out, np.int32, most_scenes=16, lazy=True).rename(
        "words"
    )


def _unit(rows: np.ndarray) -> np.ndarray:
    rows /= np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-30)[:, None]
    return rows


def _zoom(features: xr.DataArray) -> int:
    return 1 if WHOLE in features.coords else 2


def _locations(grid: np.ndarray, zoom: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """One scene's features, enlarged and of unit length, as rows; and the shape of their grid."""
    from msgaze.core.opencv import cv2

    known = np.isfinite(grid[..., 0])
    grid = grid[: known[:, 0].sum(), : known[0].sum()]
    shape = (zoom * grid.shape[0], zoom * grid.shape[1])
    parts = np.array_split(grid, -(-grid.shape[2] // 128), axis=2)  # OpenCV takes no more channels at once.
    large = np.dstack([cv2.resize(np.ascontiguousarray(part), shape[::-1]) for part in parts])
    return _unit(large.reshape(-1, grid.shape[2])), shape


def _words(
    zoom: int,
    scene: blocks.Scene,
    out: np.ndarray,
    features: np.ndarray,
    mean: np.ndarray,
    axes: np.ndarray,
    centers: np.ndarray,
) -> None:
    from msgaze.models.learned.networks.devices import product

    rows, shape = _locations(features, zoom)
    closeness = product(_unit(product(rows - mean, axes)), centers.T)
    closeness -= np.einsum("ij,ij->i", centers, centers) / 2
    out.fill(-1)
    words = closeness.argmax(axis=1).reshape(shape).repeat(2 // zoom, axis=0).repeat(2 // zoom, axis=1)
    out[: len(words), : words.shape[1]] = words
