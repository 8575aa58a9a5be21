"""Fitting a kernel's width and the shares of a mixture by likelihood."""

from collections.abc import Callable

import numpy as np

LEAST_UNIFORM = 1e-3
"""Fitted densities keep this share of a uniform one, so that a stray fixation costs 10 bits at most."""


def fit_shares(densities: np.ndarray, weights: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """The shares of the mixture of `densities` (component, point) with the greatest weighted likelihood."""
    from scipy.optimize import minimize

    # Less their sum, the log likelihood has its maximum at shares that sum to 1, so bounds are all it
    # needs. EM would take thousands of steps over bands as alike as neighbours are.
    weights = weights / weights.sum()

    def cost(roots: np.ndarray) -> tuple[float, np.ndarray]:
        shares = (
            roots**2
        )  # The likelihood curves about equally along each root, and steeply along a small share.
        mixed = np.einsum("c,cp->p", shares, densities) + 1e-12
        slopes = 1 - np.einsum("cp,p->c", densities, weights / mixed)
        return shares.sum() - (weights * np.log(mixed)).sum(), 2 * roots * slopes

    start = np.full(len(densities), 1 / len(densities)) if start is None else start + 1e-3
    options = {"ftol": 1e-13, "gtol": 1e-7}
    shares = minimize(cost, np.sqrt(start), jac=True, method="L-BFGS-B", options=options).x ** 2
    return shares / shares.sum()


def fit_mixture(
    densities: Callable[[float], np.ndarray],
    weights: np.ndarray,
    widths: tuple[float, float],
    shares: np.ndarray | None = None,
) -> tuple[float, np.ndarray]:
    """The likeliest width in a range, and the shares of the `densities` that it gives and of a uniform one.

    `densities` are (component, point), as multiples of the uniform density. Given `shares` are kept.
    """
    from scipy.optimize import minimize_scalar

    tried: dict[float, tuple[float, np.ndarray]] = {}

    def cost(log_width: float) -> float:
        table, own = np.vstack([densities(np.exp(log_width)), np.ones(len(weights))]), shares
        if own is None:
            nearest = min(tried, key=lambda other: abs(other - log_width), default=None)
            own = fit_shares(table, weights, None if nearest is None else tried[nearest][1])
            if own[-1] < LEAST_UNIFORM:
                own = np.append(own[:-1] * (1 - LEAST_UNIFORM) / own[:-1].sum(), LEAST_UNIFORM)
        mixed = np.einsum("c,cp->p", own, table) + 1e-300
        # Rounding must not decide between widths that are equally good, as where the kernel gets no share.
        tried[log_width] = round(-(weights * np.log(mixed)).sum() / weights.sum(), 10), own
        return tried[log_width][0]

    low, high = np.log(widths)
    ladder = np.linspace(high, low, 1 + int(np.ceil((high - low) / 0.8)))
    best = int(np.argmin([cost(rung) for rung in ladder]))
    if len(ladder) > 1:
        around = ladder[min(best + 1, len(ladder) - 1)], ladder[max(best - 1, 0)]
        minimize_scalar(cost, bounds=around, method="bounded", options={"xatol": 0.03})
    found = min(tried, key=lambda log_width: tried[log_width][0])
    return float(np.exp(found)), tried[found][1]
