"""Two linear models, whose logits are added: one knows a patch by its token, and one a pixel by its bands.

The token knows texture and surroundings, but is coarse. The bands are sharp, and include those that the
backbone cannot see.
"""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from fslkit.apply.maps.samples import Samples

C = 10.0  # scikit-learn's inverse penalty. This and the next were chosen by scripts/benchmarks/maps.py.
BAND_WEIGHT = 0.5
FOLDS = 5
LEAST_EACH, LEAST_IN_ALL = 3, 10  # examples, for a held-out estimate


class Linear(NamedTuple):
    centre: np.ndarray  # [D]
    weights: np.ndarray  # [D, K]
    bias: np.ndarray  # [K]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """[..., D] -> logits [..., K]. A missing feature counts as the examples' mean."""
        centred = features - self.centre
        centred[~np.isfinite(centred)] = 0
        return centred @ self.weights + self.bias


class BandModels:
    """A pixel with a gap in some bands gets a model of the bands that it has.

    A mean in the gap's place would mislead, since bands rise and fall together.
    """

    def __init__(self, bands: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        self.taught = bands, labels, weights
        self.of_all = fit_bands(bands, labels, weights)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """[..., B] -> logits [..., K]."""
        bands, labels, weights = self.taught
        logits, gaps = self.of_all(pixels), np.isnan(pixels)
        left = gaps.any(-1) & ~gaps.all(-1)
        while left.any():
            missing = gaps[left][0]
            alike = (gaps == missing).all(-1)
            logits[alike] = fit_bands(np.where(missing, np.nan, bands), labels, weights)(pixels[alike])
            left &= ~alike
        return logits


class Labeller(NamedTuple):
    of_tokens: Linear
    of_bands: BandModels


class HeldOut(NamedTuple):
    accuracy: float  # from 0 to 1: the mean of `recall`, so that every class counts alike
    recall: dict[str, float]  # the share of each class's examples that got their own label
    examples: int


def fit(tokens: np.ndarray, bands: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Labeller:
    """From the tokens [N, D] and bands [N, B] of N pixels, with each one's class and example."""
    weights = pixel_weights(labels, groups)
    return Labeller(fit_tokens(tokens, labels, weights), BandModels(bands, labels, weights))


def pixel_weights(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Neighbours are alike, so a polygon's 100 pixels count as 10 points. All classes weigh the same."""
    weights = np.bincount(groups)[groups] ** -0.5
    totals = np.bincount(labels, weights)
    return weights * totals.mean() / totals[labels]


def fit_tokens(tokens: np.ndarray, labels: np.ndarray, weights: np.ndarray, c: float = C) -> Linear:
    """Logistic regression."""
    model = LogisticRegression(C=c, max_iter=1000).fit(tokens, labels, sample_weight=weights)
    slopes, bias = model.coef_, model.intercept_
    if len(slopes) == 1:  # of two classes, it gives only the second's lead over the first
        slopes, bias = np.concatenate([0 * slopes, slopes]), np.concatenate([[0], bias])
    return _linear(np.zeros(tokens.shape[1]), slopes.T, bias)


def fit_bands(
    bands: np.ndarray, labels: np.ndarray, weights: np.ndarray, weight: float = BAND_WEIGHT
) -> Linear:
    """Linear discriminant analysis: each class is a Gaussian, and all have one covariance.

    It is sure of itself only where the classes lie far apart for their spread. So a band that parts two
    classes cleanly overrules the tokens, and one that does not is hardly heard.
    """
    known = np.ma.masked_invalid(bands.astype(float))
    centre, spread = known.mean(0).filled(0), known.std(0).filled(0)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)  # a flat band tells nothing
    values = (known.filled(centre) - centre) * scale
    means = np.stack([np.average(values, 0, weights * (labels == k)) for k in range(labels.max() + 1)])
    residuals, count = values - means[labels], bands.shape[1]
    prior = count / 6  # as if this many more examples had shown unrelated bands, which keeps it invertible
    scatter = (weights * residuals.T) @ residuals + prior * np.eye(count)
    slopes = np.linalg.solve(scatter / (weights.sum() - len(means) + prior), means.T)
    return _linear(centre, weight * scale[:, None] * slopes, -weight * (means.T * slopes).sum(0) / 2)


def hold_out(tokens: np.ndarray, samples: Samples) -> HeldOut | None:
    """Label each example from the others, by cross-validation. None if there are too few for that."""
    labels, groups, bands, members = samples.labels, samples.groups, samples.bands, samples.members
    if min(map(len, members)) < LEAST_EACH or sum(map(len, members)) < LEAST_IN_ALL:
        return None
    folds, right = spread_over_folds(members)[groups], np.zeros(len(labels))
    for fold in range(FOLDS):
        rest, held = folds != fold, folds == fold
        labeller = fit(tokens[rest], bands[rest], labels[rest], groups[rest])
        logits = labeller.of_tokens(tokens[held]) + labeller.of_bands(bands[held])
        right[held] = logits.argmax(1) == labels[held]
    shares = 1 / np.bincount(groups)[groups]  # a polygon scores the share of its pixels that are right
    recall = np.bincount(labels, right * shares) / np.bincount(labels, shares)
    return HeldOut(float(recall.mean()), dict(zip(samples.classes, recall.tolist())), sum(map(len, members)))


def spread_over_folds(members: list[np.ndarray]) -> np.ndarray:
    """Each class's examples -> every example's fold. They are dealt like cards, so each class is spread."""
    order = np.concatenate(members)
    folds = np.zeros(order.max() + 1, int)
    folds[order] = np.arange(len(order)) % FOLDS
    return folds


def _linear(*parts: np.ndarray) -> Linear:
    return Linear(*(part.astype(np.float32) for part in parts))
