"""A photo with its label."""

from typing import Any, NamedTuple

import numpy as np

from fslkit.data.reading.images import Source


class Photo(NamedTuple):
    source: Source
    label: Any
    confidence: (
        float  # the probability of that class. 0 for "none of these", and 1 for a label that you gave.
    )
    probabilities: np.ndarray  # the model's own, in the order of the classes
    second: Any  # the likeliest class other than `label`
    nearest: int | None  # the row of the example that is most like it
    key: str  # see `content_key`
    taught: bool  # is it an example, or was it corrected?
    guess: Any  # what `label` would be, had nobody checked the photo
