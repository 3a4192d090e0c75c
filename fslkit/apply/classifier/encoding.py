"""A user's pictures -> what the model needs of each. Only those that the cache lacks are encoded."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fslkit.apply.labelling.picture_cache import content_key, picture_cache
from fslkit.apply.labelling.support import Encoded
from fslkit.data.reading.images import Reader, Source
from fslkit.data.transforms import frame, to_batch
from fslkit.errors import FslkitError
from fslkit.features import BATCH, check_finite
from fslkit.models.base import FewShotModel, takes_pictures
from fslkit.progress_bars import tqdm
from fslkit.storage.cache import Cache
from fslkit.storage.digests import checksum, weights_digest

NOISE = Image.fromarray(np.random.RandomState(0).randint(0, 256, (24, 40, 3), "uint8"))


class _Read(NamedTuple):
    source: Source
    key: str
    content: Tensor | Image.Image  # its features if the cache has them, and else its square


@dataclass(frozen=True)
class Encoder:
    model: FewShotModel
    reader: Reader
    framing: str

    def square(self, source: Source) -> Image.Image:
        """The picture as the model sees it."""
        return self._framed(self.reader(source))

    def of_noise(self, device: torch.device) -> Tensor:
        """The features [1, *] of one fixed picture."""
        return self._represent([self._framed(NOISE)], device)

    def encode(
        self, sources: Sequence[Source], device: torch.device, broken: list[str] | None = None
    ) -> Iterator[Encoded]:
        """With the model on `device`. Given a list, unreadable pictures are noted there and passed over."""
        noise = self.of_noise(device)
        cache = None if takes_pictures(self.model) else self._cache(noise)

        def read() -> Iterator[_Read]:
            for source in tqdm(sources, "reading pictures", leave=False, delay=1):
                try:
                    yield self._read(source, cache, noise)
                except FslkitError as error:
                    if broken is None:
                        raise
                    broken.append(str(error))

        pictures = read()
        while batch := list(islice(pictures, BATCH)):
            squares = {key: content for _, key, content in batch if isinstance(content, Image.Image)}
            new = dict(zip(squares, self._represent(list(squares.values()), device))) if squares else {}
            for key, features in new.items():
                if cache:
                    cache.put(key, features.numpy().tobytes())
            for source, key, content in batch:
                yield Encoded(source, key, content if isinstance(content, Tensor) else new[key])

    def _read(self, source: Source, cache: Cache | None, noise: Tensor) -> _Read:
        picture = source if isinstance(source, Path) else self.reader(source)
        key = content_key(picture)
        if cache and (stored := cache.get(key)):
            return _Read(
                source, key, torch.frombuffer(bytearray(stored), dtype=noise.dtype).view_as(noise[0])
            )
        return _Read(
            source, key, self.square(picture) if isinstance(picture, Path) else self._framed(picture)
        )

    def _cache(self, noise: Tensor) -> Cache:
        """The features of `NOISE` stand for the settings and the code: if either changes, they do too."""
        return picture_cache("features", self._weights, checksum(noise), astuple(self.reader), self.framing)

    @cached_property
    def _weights(self) -> str:
        return weights_digest(self.model)

    def _framed(self, picture: Image.Image) -> Image.Image:
        return frame(picture, self.model.backbone, self.framing)

    @torch.no_grad()
    def _represent(self, squares: list[Image.Image], device: torch.device) -> Tensor:
        pictures = to_batch(squares).to(device)
        features = pictures if takes_pictures(self.model) else self.model.encode(pictures)
        return check_finite(features, "features").to(
            "cpu", torch.promote_types(features.dtype, torch.float32)
        )
