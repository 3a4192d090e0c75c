"""Pictures held in memory."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from fslkit import FslkitError
from fslkit.data.reading.images import Reader, as_picture

PIXELS = np.random.RandomState(0).randint(0, 256, (6, 9, 3), dtype="uint8")
FORMS = [
    lambda pixels: pixels,
    lambda pixels: pixels.astype("int64"),
    lambda pixels: pixels.astype(">u2"),
    lambda pixels: pixels / 255,
    lambda pixels: (pixels / 255).astype("float16"),
    lambda pixels: torch.tensor(pixels),
    lambda pixels: torch.tensor(pixels / 255, requires_grad=True),
    lambda pixels: torch.tensor(pixels / 255).half(),
    lambda pixels: torch.tensor(pixels / 255).bfloat16(),
]


@given(st.sampled_from(FORMS), st.sampled_from([1, 3, 4]), st.booleans(), st.sampled_from([1, 60]))
def test_every_form_of_a_dark_or_bright_picture_is_that_picture(form, channels, channels_first, darker):
    pixels = np.dstack([PIXELS // darker, np.full((6, 9), 255, "uint8")])[..., :channels]
    picture = as_picture(form(pixels.transpose(2, 0, 1) if channels_first else pixels))
    assert np.array_equal(Reader()(picture), np.broadcast_to(pixels[..., :3], (6, 9, 3)))


def test_true_and_one_are_white():
    ink = PIXELS[..., 0] > 128
    for value in (ink, torch.tensor(ink), ink.astype("float32"), ink * 1.001):
        assert np.array_equal(as_picture(value), ink * 255)


def test_a_pil_image_is_left_for_the_reader():
    picture = Image.new("I;16", (5, 5))
    assert as_picture(picture) is picture


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (PIXELS / 127.5 - 1, "looks normalised"),
        (PIXELS.astype("float32"), "floats must be from 0 to 1"),
        (PIXELS * np.nan, "NaN"),
        (PIXELS.astype("uint16") * 16, "integers must be from 0 to 255"),
        (PIXELS.astype("int64") % 2, "bool if 1 is white"),
        (PIXELS * 1j, "complex128 is not a picture"),
        (np.dstack([PIXELS, PIXELS[..., 0] // 2]), "fourth channel"),
        (PIXELS[:3], "first or last"),
        (PIXELS[None], "not one picture"),
        (PIXELS[..., :2], "not one picture"),
        (PIXELS[:0], "not one picture"),
        (torch.zeros(784), "not one picture"),
        ("a.png", "not a str"),
        (None, "not a NoneType"),
    ],
)
def test_what_is_no_picture_or_could_be_two_is_refused(value, cause):
    with pytest.raises(FslkitError, match=cause):
        as_picture(value)
