import numpy as np
import pytest

from fslkit.analysis.embeddings import project, quality

LABELS = np.repeat(range(3), 8)
VECTORS = 10 * np.eye(3, 6)[LABELS] + np.random.RandomState(0).normal(size=(24, 6))
every_method = pytest.mark.parametrize(
    "method", ["pca", "tsne", pytest.param("umap", marks=pytest.mark.slow)]
)


@every_method
def test_clusters_survive_and_neither_order_nor_copies_shape_the_picture(method):
    points = project(VECTORS, method, neighbours=6)
    assert quality(points, LABELS)["nearest neighbour"] == 100
    rows = [5, 5, *reversed(range(24))]
    assert np.array_equal(project(VECTORS[rows], method, neighbours=6), points[rows])
    assert method == "pca" or not np.allclose(project(VECTORS, method, seed=1, neighbours=6), points)


@every_method
@pytest.mark.parametrize("count", [1, 2, 3, 4, 10])
def test_tiny_episodes(method, count):
    points = project(VECTORS[:count], method)
    assert (
        points.shape == (count, 2) and np.isfinite(points).all() and len(np.unique(points, axis=0)) == count
    )


def test_quality_on_a_line():
    measured = quality([[0], [1], [3], [7]], [0, 0, 1, 1])
    assert measured == pytest.approx(
        {"silhouette": (4 / 5 + 3 / 4 - 1.5 / 4 + 2.5 / 6.5) / 4, "nearest neighbour": 75}
    )
    assert np.isnan(quality([[0], [1]], [0, 1])["silhouette"])
