"""The three budgets. A profile limits the data here, and sets the training in `recipes`."""

from dataclasses import dataclass

from fslkit.errors import check_name


@dataclass(frozen=True)
class Profile:
    name: str
    test_episodes: int
    classes: int | None = None  # the most classes in a split
    images: int | None = None  # a split is thinned to about this many images...
    per_class: int = 0  # ...but no class to fewer than this
    query: int | None = None  # queries a class, where not the dataset's own number


PROFILES = {
    "smoke": Profile("smoke", test_episodes=10, classes=5, images=35, per_class=7, query=2),
    "quick": Profile("quick", test_episodes=600, images=600, per_class=25),
    "paper": Profile("paper", test_episodes=600),
}


def get_profile(name: str) -> Profile:
    check_name("profile", name, PROFILES)
    return PROFILES[name]
