"""Pretrained weights from huggingface.co: fetched once, checked at every use, and then needing no network."""

import re
from contextlib import suppress
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError

from fslkit.errors import FslkitError
from fslkit.storage import cache_dir
from fslkit.storage.digests import checksum

SHA256 = re.compile("[0-9a-f]{64}")


def fetch_weights(repository: str, names: list[str]) -> Path:
    """The first of these files that the repository has. The hub is asked only if no whole copy is cached."""
    cached, known = _cached(repository, names), _known_checksums(repository)
    if cached and checksum(cached) in known:
        return cached
    damaged = bool(cached and known)
    try:
        return _download(repository, names, damaged)
    except Exception as error:  # the hub's client raises many kinds, which differ between its versions
        if cached and not known and cached.exists():  # only the hub could say whether it is whole
            return cached
        state = "are damaged, and could not be fetched again" if damaged else "could not be fetched"
        raise not_fetched(repository, error, state) from error


def _download(repository: str, names: list[str], damaged: bool) -> Path:
    """Unless it is forced, the hub's client hands back any file that it has, whole or not."""
    name, promised = _offered(repository, names)
    for force in [True] if damaged else [False, True]:
        if force:
            print(f"The downloaded weights of {repository} are damaged, so they are fetched again.")
            if old := _cached(repository, [name]):
                old.unlink()  # where there are no links, an older client would leave it in place
        file = Path(hf_hub_download(repository, name, cache_dir=_weights(), force_download=force))
        found = checksum(file)
        if found == promised or not SHA256.fullmatch(promised):  # a mirror may promise no checksum
            with suppress(OSError):  # the cache may be read-only
                (_folder(repository) / "checksums").mkdir(exist_ok=True)
                (_folder(repository) / "checksums" / found).touch()
            return file
    file.unlink()
    raise ValueError("the file that arrived does not have its checksum")


def _offered(repository: str, names: list[str]) -> tuple[str, str]:
    """The first of the names that the hub has, and the checksum that it promises for that file."""
    for name in names:
        with suppress(EntryNotFoundError):
            return name, get_hf_file_metadata(hf_hub_url(repository, name)).etag or ""
    raise ValueError(f"it has no {' or '.join(names)}")


def _cached(repository: str, names: list[str]) -> Path | None:
    found = [try_to_load_from_cache(repository, name, cache_dir=_weights()) for name in names]
    return next((Path(file) for file in found if isinstance(file, str)), None)


def _known_checksums(repository: str) -> set[str]:
    """The client names a file in blobs/ by its checksum. On Windows it keeps none, so we note ours too."""
    files = [*_folder(repository).glob("blobs/*"), *_folder(repository).glob("checksums/*")]
    return {file.name for file in files if SHA256.fullmatch(file.name)}


def _weights() -> Path:
    return cache_dir() / "weights"


def _folder(repository: str) -> Path:
    return _weights() / f"models--{repository.replace('/', '--')}"


def not_fetched(name: str, error: Exception, state: str = "could not be fetched") -> FslkitError:
    return FslkitError(
        f"The weights of {name} {state}: {first_line(error)}\n"
        f"Go online once to fetch them, or copy {_weights()} from a machine that has them. "
        "A model also takes the setting weights=FILE."
    )


def first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]
