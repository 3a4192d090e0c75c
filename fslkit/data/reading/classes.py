"""Work out from a tree of folders which of them are the classes.

The classes are where the pictures are. A subfolder that holds pictures is a *leaf*, and one that holds
several folders of pictures is a *group*: a split, say, or an alphabet. The shape of the tree alone says
what the classes are. Words such as "train" never choose between two sets of classes: they can only confirm
the one reading of a doubtful shape, which is otherwise refused, or show that a reading is absurd.
"""

import re
from collections.abc import Collection
from pathlib import Path

from fslkit.data.notes import some
from fslkit.data.reading.walking import Found
from fslkit.errors import FslkitError

Tree = dict[str, list[Found]]  # a folder's name -> the pictures below it, with `parts` counted from there
ROLES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
MOST_SPLITS = 3
NO_LABEL = re.compile(r"(un|not)(labell?ed|sorted)|nolabels?")


def means_no_label(name: str) -> bool:
    """Is this a name such as `no_label` or `Unsorted`, for pictures that nobody has given a class?"""
    return bool(NO_LABEL.fullmatch(re.sub(r"[\W_]", "", name.lower())))


def role(name: str) -> str:
    """The split that a name such as `Training` or `seg_test` stands for, or "" if none."""
    roles = {ROLES[word] for word in re.findall("[a-z]+", name.lower()) if word in ROLES}
    return roles.pop() if len(roles) == 1 else ""


def folder_of(picture: Found) -> Path:
    """The folder that its `parts` are counted from."""
    return picture.path.parents[len(picture.parts) - 1]


def subfolders(pictures: list[Found]) -> Tree:
    tree: Tree = {}
    for parts, path in pictures:
        if len(parts) > 1:
            tree.setdefault(parts[0], []).append(Found(parts[1:], path))
    return dict(sorted(tree.items()))


def branches(pictures: list[Found]) -> Tree:
    """The subfolders where the tree first forks, past any wrappers. Empty if the pictures lie together.

    A few loose pictures beside fuller subfolders, such as a preview, do not make a folder a leaf.
    """
    tree = subfolders(pictures)
    nested = sum(map(len, tree.values()))
    if not tree or len(pictures) - nested >= nested / len(tree):
        return {}
    return tree if len(tree) > 1 else branches(*tree.values())


def top_folders(pictures: list[Found]) -> Tree:
    """As `branches`, for the folder that the user gave, which is never a class itself."""
    tree = subfolders(pictures)
    return (branches(*tree.values()) or tree) if len(tree) == 1 else tree


def find_classes(tree: Tree) -> Tree:
    """Class -> its pictures. Pictures that have no class are left out."""
    groups = {name: below for name, pictures in tree.items() if (below := branches(pictures))}
    leaves = [name for name in tree if name not in groups]
    if _are_classes(leaves, groups):
        _check_classes(tree, groups)
        return tree
    if leaves and not _are_unlabelled(leaves, groups):
        raise _doubt(
            tree,
            f"{leaves[0]}/ holds pictures, but {next(iter(groups))}/ holds folders of them. "
            "Either of the two could be a class",
        )
    if len(groups) == 1 or _are_splits(tree, groups):
        return find_classes(_pooled(groups))
    return {
        f"{group}/{name}": pictures
        for group, below in groups.items()
        for name, pictures in find_classes(below).items()
    }


def _are_classes(leaves: list[str], groups: dict[str, Tree]) -> bool:
    """Are there enough leaves to show that this is the classes' level? Then a group is a class in parts."""
    if len(leaves) == len(groups) > 1:
        return not _share_most(groups)
    return len(leaves) > len(groups) or not groups


def _check_classes(tree: Tree, groups: dict[str, Tree]) -> None:
    splits = [name for name in tree if role(name)]
    if len(splits) > 1 and 2 * len(splits) > len(tree):
        raise _doubt(tree, f"the classes would be {some(tree)}, which look like splits")
    for group, below in groups.items():
        if len(twice := [name for name in below if name in tree and name != group]) > 1:
            raise _doubt(tree, f"{twice[0]}/ is both beside {group}/ and inside it")


def _are_unlabelled(leaves: list[str], groups: dict[str, Tree]) -> bool:
    """Are the leaves pictures without labels, as a test/ beside train/CLASS/ is?"""
    if all(map(role, groups)):
        return True
    return _look_like_splits(groups)


def _are_splits(tree: Tree, groups: dict[str, Tree]) -> bool:
    """Is a name the same class in every group? If not, each group has classes of its own."""
    names = [name for below in groups.values() for name in below]
    repeated = sorted(name for name in set(names) if sum(name in below for below in groups.values()) > 1)
    if all(map(role, groups)):
        return True
    if not repeated:
        return False
    if _word_before_numbers(repeated):  # as character01 is in every alphabet
        lengths = {len(below) for below in groups.values()}
        if len(lengths) > 1 or (len(groups) > MOST_SPLITS and not _word_before_numbers(groups)):
            return False
    holders = [group for group, below in groups.items() if repeated[0] in below]
    raise _doubt(
        tree,
        f"there is a folder {repeated[0]}/ in each of {some(holders)}, which could be one class, or several, "
        "or only a part of each",
    )


def _look_like_splits(groups: dict[str, Tree]) -> bool:
    """A few groups of much the same subfolders, and more of those than a class would have parts."""
    most = max(map(len, groups.values()))
    return len(groups) <= MOST_SPLITS and most > max(2, len(groups)) and _share_most(groups)


def _share_most(groups: dict[str, Tree]) -> bool:
    largest = max(groups.values(), key=len)
    return all(2 * len(below.keys() & largest.keys()) > len(below) for below in groups.values())


def _word_before_numbers(names: Collection[str]) -> bool:
    """Are these one word with different numbers? Bare numbers are usually labels, and do not count."""
    words = {name.rstrip("0123456789") for name in names}
    return len(words) == 1 and words != {""} and all(name[-1].isdigit() for name in names)


def _pooled(groups: dict[str, Tree]) -> Tree:
    pooled: Tree = {}
    for below in groups.values():
        others = {name.casefold(): name for name in pooled if name not in below}
        for name, pictures in below.items():
            if name not in pooled and (twin := others.get(name.casefold())):
                raise FslkitError(
                    f"{folder_of(pooled[twin][0])} and {folder_of(pictures[0])} differ only in their capital "
                    "letters. Spell them alike if they are one class, and else name them apart."
                )
            pooled.setdefault(name, []).extend(pictures)
    return dict(sorted(pooled.items()))


def _doubt(tree: Tree, cause: str) -> FslkitError:
    where = folder_of(next(iter(tree.values()))[0]).parent
    return FslkitError(
        f"Cannot tell what the classes in {where} are: {cause}. Give a folder that has one subfolder for "
        "each class, with that class's pictures directly in it. Or, if the folders above the classes "
        "are splits, call them train, val and test."
    )
