"""The coordinate that tells a trial without a result from no trial."""

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema


def with_took_place(results: xr.DataArray, flags: xr.Variable, pairs_of: str | None = None) -> xr.DataArray:
    """`flags` mark the recorded trials. With `pairs_of`, a pair took place if it has two of them."""
    if pairs_of:
        theirs = xr.Variable(["predictor" if dim == pairs_of else dim for dim in flags.dims], flags.data)
        different = xr.Variable((pairs_of, "predictor"), ~np.eye(flags.sizes[pairs_of], dtype=bool))
        flags = flags & theirs & different
    flags = blocks.chunked_like(xr.Variable(flags.dims, flags.data, schema.TOOK_PLACE.attrs), results)
    return results.assign_coords(
        {schema.TOOK_PLACE.name: flags.transpose(*results.dims, missing_dims="ignore")}
    )
