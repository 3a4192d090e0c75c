"""Flatten a feature space to a plane, and measure the space itself."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from fslkit.errors import check_at_least, check_name


def project(
    vectors: ArrayLike, method: str, seed: int = 0, neighbours: int = 15, min_dist: float = 0.1
) -> np.ndarray:
    """Vectors [B, D] -> points [B, 2], by pca, tsne or umap. `neighbours` is t-SNE's perplexity too.

    `min_dist`, from 0 to 1, is how far apart UMAP keeps the nearest points.
    Equal vectors, such as a 1-shot prototype and its image, are placed once. The rest are shuffled by the
    seed, so that the order of the rows, which is usually by class, cannot shape the picture.
    """
    check_name("method", method, ["pca", "tsne", "umap"])
    check_at_least(2, neighbours=neighbours)
    unique, copies = np.unique(np.asarray(vectors).round(6), axis=0, return_inverse=True)
    count = len(unique)
    order = np.random.RandomState(seed).permutation(count)
    points = np.zeros((count, 2))
    if method == "tsne" and count > 3:
        reducer = TSNE(perplexity=min(neighbours, count - 1), init="random", random_state=seed)
    elif method == "umap" and count > 3:
        with warnings.catch_warnings(action="ignore"):
            from umap import UMAP  # slow to import
        reducer = UMAP(
            min(neighbours, count - 1), min_dist=min_dist, init="random", random_state=seed, n_jobs=1
        )
    else:  # three points lie in a plane anyway, so PCA draws them exactly
        reducer = PCA(min(2, *unique.shape), svd_solver="full")
    if count > 1:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # umap's use of scikit-learn
            placed = reducer.fit_transform(unique[order])
        points[order, : placed.shape[1]] = placed
    return points[copies.ravel()]


def look_alikes(vectors: ArrayLike, labels: ArrayLike, count: int) -> list[int]:
    """The `count` classes whose mean vectors are most alike: one class, and those nearest to it."""
    units, labels = normalize(np.asarray(vectors)), np.asarray(labels)
    means = normalize([units[labels == n].mean(0) for n in range(labels.max() + 1)])
    cosines = means @ means.T
    nearest = np.argsort(-cosines, 1)[:, :count]
    return nearest[np.take_along_axis(cosines, nearest, 1).sum(1).argmax()].tolist()


def quality(vectors: ArrayLike, labels: ArrayLike) -> dict[str, float]:
    """The silhouette, from -1 to 1, and how often a point's nearest other point has its class, in percent."""
    vectors, labels = np.asarray(vectors), np.asarray(labels)
    nearest = NearestNeighbors(n_neighbors=1).fit(vectors).kneighbors(return_distance=False)[:, 0]
    defined = 1 < len(set(labels)) < len(labels)
    return {
        "silhouette": float(silhouette_score(vectors, labels)) if defined else np.nan,
        "nearest neighbour": 100 * float((labels[nearest] == labels).mean()),
    }
