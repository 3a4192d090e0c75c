"""The windows, and the two models."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fslkit.apply.maps.labeller import BandModels, fit_bands, hold_out, pixel_weights
from fslkit.apply.maps.samples import Samples
from fslkit.apply.maps.windows import Windows, starts
from fslkit.course.scenes import score

sides = st.integers(1, 700)


def windows_of(height, width, detail=1):
    backbone = SimpleNamespace(shapes=[(1, 16, 16)], size=224)
    return Windows(SimpleNamespace(height=height, width=width), backbone, detail)


@given(st.integers(1, 5000), st.integers(2, 40))
def test_windows_cover_the_scene_and_overlap_and_their_number_grows_no_faster_than_it(length, side):
    found = starts(length, side)
    assert found[0] == 0 and found[-1] == max(0, length - side)
    assert all(0 < step <= 0.75 * side for step in np.diff(found))
    assert len(found) <= 1 + length / int(0.75 * side)


@given(sides, sides, st.sampled_from([0.25, 1, 1.5, 4]))
def test_a_patch_lands_on_its_own_pixels(height, width, detail):
    """If each patch's value is the place of its centre, then each pixel's must be its own place."""
    windows = windows_of(height, width, detail)

    def centres(corner):
        return ((np.indices((16, 16)).transpose(1, 2, 0) + corner + 0.5) * windows.patch).astype("float32")

    ends = (np.array(windows.shape)[:, None, None] - 0.5) * windows.patch
    expected = (np.indices((height, width)) + 0.5).clip(windows.patch / 2, ends)
    top, left = height // 3, width // 2
    block = windows.at_pixels(centres, Window(left, top, width - left, height - top))
    np.testing.assert_allclose(block, expected[:, top:, left:], atol=1e-2)
    rows, columns = np.random.RandomState(0).randint(0, (height, width), (20, 2)).T
    np.testing.assert_allclose(
        windows.at_points(centres, rows, columns).T, expected[:, rows, columns], atol=1e-2
    )


def test_windows_that_disagree_leave_no_seam():
    windows = windows_of(224, 392)  # two windows, which share 56 pixels
    row = windows.at_pixels(
        lambda corner: np.full((16, 16, 1), corner[1] > 0, "float32"), Window(0, 0, 392, 1)
    )
    assert (row[0, 0, 0], row[0, 0, -1]) == (0, 1) and row.diff().abs().max() == pytest.approx(
        1 / 56, rel=1e-3
    )


def test_the_model_of_bands_is_linear_discriminant_analysis():
    random, labels = np.random.RandomState(0), np.arange(3).repeat(400)
    bands = (random.randn(3, 4)[labels] + random.randn(1200, 4)) * (1, 10, 100, 1000) + 5000
    ours = np.exp(fit_bands(bands, labels, np.ones(1200), weight=1)(bands))
    theirs = LinearDiscriminantAnalysis().fit(bands, labels).predict_proba(bands)
    np.testing.assert_allclose(ours / ours.sum(1, keepdims=True), theirs, atol=5e-3)


def test_a_pixel_with_a_gap_is_labelled_from_the_bands_that_it_has():
    """Two bands rise together with the light, and part the classes only in their difference."""
    random, labels = np.random.RandomState(0), np.arange(2).repeat(200)
    light = 10 * random.randn(400)
    bands = np.stack([light, light + 8 * labels, 5 * labels], 1) + random.randn(400, 3)
    gaps, weights = bands * (1, np.nan, 1), np.ones(400)
    logits = BandModels(bands, labels, weights)(np.stack([bands, gaps]))
    assert np.mean(logits.argmax(2) == labels, 1).min() > 0.98
    assert np.mean(fit_bands(bands, labels, weights)(gaps).argmax(1) == labels) < 0.8  # with the mean there


def test_a_large_polygon_does_not_outweigh_another_class():
    labels, groups = np.repeat([0, 0, 1], [100, 1, 1]), np.repeat([0, 1, 2], [100, 1, 1])
    weights = pixel_weights(labels, groups)
    assert np.bincount(groups, weights) == pytest.approx([60 / 11, 6 / 11, 6])


def test_the_estimate_keeps_each_polygon_on_one_side():
    """Each polygon has a look of its own, and a class has none. A split of pixels would score 100%."""

    def estimate(polygons, signal):
        groups, random = np.arange(polygons).repeat(20), np.random.RandomState(0)
        tokens = random.randn(polygons, 200)[groups] / 14 + signal * (groups % 2)[:, None]
        return hold_out(tokens, Samples(["a", "b"], groups, groups, groups % 2, groups, tokens[:, :1], []))

    assert estimate(40, 0).accuracy < 0.7 and estimate(10, 1) == (1, {"a": 1, "b": 1}, 10)
    assert estimate(9, 1) is None


def test_the_score_passes_over_unlabelled_pixels():
    truth, values = np.array([[0, 1, 1, 2, 2, 2]]), np.array([[1, 1, 2, 2, 2, 3]])
    assert score(values, truth) == pytest.approx((60, 100 * (1 / 2 + 2 / 4) / 2))
