"""Training episodes as a torch dataset."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from fslkit.data.episodes import sample_episodes
from fslkit.data.imageset import ImageSet
from fslkit.errors import FslkitError

Inputs = Tensor | list[Tensor]  # images, or their backbone maps
Batch = tuple[Inputs, Tensor, Inputs, Tensor]  # support, its labels, query, its labels


def derived_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


@dataclass
class EpisodeFeed(Dataset[Batch | FslkitError]):
    """Episode i, augmentation included, depends only on the seed and i.

    So neither the number of loader workers nor a restart changes what a model is trained on.
    """

    images: ImageSet
    load: Callable[[Tensor], Inputs]
    way: int
    shot: int
    query: int
    seed: int

    def __getitem__(self, index: int) -> Batch | FslkitError:
        episode = sample_episodes(self.images, self.way, self.shot, self.query, seed=[self.seed, index])[0]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derived_seed(self.seed, index, 0))
            try:
                support, query = self.load(episode.support), self.load(episode.query)
            except FslkitError as error:  # raised in a worker, it would come back wrapped in a traceback
                return error
        return support, episode.support_labels, query, episode.query_labels
