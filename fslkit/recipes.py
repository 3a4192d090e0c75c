"""How a model is trained. The recipe follows the backbone.

A pretrained backbone gets GRCD-Net's two stages with AdamW (its section 4.1.2).
Conv-4 and ResNet-12 get RR-Net's SGD schedule (its section 3.1).
"""

from dataclasses import dataclass, replace

from fslkit.data.imageset import ImageSet
from fslkit.data.transforms import AUGMENTATIONS
from fslkit.errors import check_at_least, check_name
from fslkit.models.convnets import CONVNETS


@dataclass(frozen=True)
class Recipe:
    way: int = 5
    shot: int = 1
    query: int = 15
    episodes: int = 2000  # in all, the warm-up included
    warmup: int = 600  # the backbone is frozen for this many
    warmup_lr: float = 1e-4
    lr: float = 5e-6  # after the warm-up
    phases: int = 1  # the episodes after the warm-up fall in equal phases, each at a tenth of the last rate
    optimizer: str = "adamw"
    weight_decay: float = 1e-2
    clip: float = 1.0  # the largest gradient norm, or 0 for no clipping
    augment: str = "crop"
    cache_maps: bool = False  # warm up from stored backbone maps: fast, but without augmentation
    chunk: int = 25  # keep the activations of this many images at a time, and recompute; 0 keeps all
    val_every: int = 100
    val_episodes: int = 200
    val_shot: int = 1
    val_query: int = 15
    val_per_class: int = 100  # each validation encodes its images afresh, so a large split is thinned
    test_episodes: int = 600

    def __post_init__(self) -> None:
        check_name("optimizer", self.optimizer, ["adamw", "sgd"])
        check_name("augmentation", self.augment, AUGMENTATIONS)
        check_at_least(0, **{name: value for name, value in vars(self).items() if not isinstance(value, str)})
        check_at_least(1, episodes=self.episodes, phases=self.phases, val_every=self.val_every)
        check_at_least(2, val_episodes=self.val_episodes, test_episodes=self.test_episodes)

    def rate(self, step: int) -> float:
        """The learning rate of a step, counted from 0."""
        if step < self.warmup:
            return self.warmup_lr
        return self.lr * 0.1 ** ((step - self.warmup) * self.phases // (self.episodes - self.warmup))


def default_recipe(backbone: str, images: ImageSet) -> Recipe:
    """The recipe of a backbone for these training images, at their profile."""
    paper = Recipe(query=images.query, val_query=images.query)
    quick = replace(paper, query=3, episodes=100, cache_maps=True, val_every=10)
    if backbone in CONVNETS:
        way, epochs, phases = (30, 800, 2) if backbone == "conv4" else (15, 1200, 3)
        way, spare = min(way, len(images.classes)), max(1, images.smallest - 5)  # what a small dataset has
        epoch = max(1, len(images) // (way * (5 + 15)))  # the episodes that hold as many images as the split
        sgd = replace(paper, warmup=0, lr=0.1, optimizer="sgd", weight_decay=5e-4, clip=0.0, augment="center")
        sgd = replace(sgd, shot=5, val_shot=5, phases=phases, chunk=0)
        paper = replace(sgd, way=way, query=min(15, spare), test_episodes=10_000)
        paper = replace(paper, episodes=epochs * epoch, val_every=20 * epoch)
        quick = replace(sgd, query=min(3, spare), lr=0.02, episodes=120, val_every=30, val_episodes=100)
    tiny = replace(
        quick, shot=1, query=1, episodes=2, warmup=min(1, quick.warmup), val_every=1, val_episodes=4
    )
    return {"paper": paper, "quick": quick, "smoke": replace(tiny, test_episodes=10)}[images.profile.name]
