"""Where a scene's local features lie."""

import numpy as np

SIDE, STRIDE = 340, 16
CELLS = SIDE // STRIDE
"""Features along the longer side. Words are assigned at twice this resolution."""


def input_size(shape: tuple[int, int]) -> tuple[int, int]:
    height, width = (max(STRIDE, int(side * SIDE / max(shape) + 0.5)) for side in shape)
    return height, width


def word_edges(shape: tuple[int, int]) -> list[np.ndarray]:
    """The edges of the words' rows and columns in the scene's pixels. Pooling drops a margin below and right."""
    return [
        np.arange(2 * (small // STRIDE) + 1) * (STRIDE / 2 * side / small)
        for side, small in zip(shape, input_size(shape), strict=True)
    ]
