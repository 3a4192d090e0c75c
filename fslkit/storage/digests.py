"""Names for contents, by which the kit knows a file, a picture or a model's weights again."""

import hashlib
import json
from pathlib import Path
from typing import Any


def checksum(*parts: Any) -> str:
    """The SHA-256 of these one after another. Each is bytes, a file's path, or a tensor."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as stream:
                hashlib.file_digest(stream, lambda: total)
        else:
            total.update(part if isinstance(part, bytes) else _bytes_of(part))
    return total.hexdigest()


def digest(*values: Any) -> str:
    """A short name for JSON values."""
    return checksum(json.dumps(values, sort_keys=True).encode())[:16]


def weights_digest(module: Any) -> str:
    """A short name for a torch module's weights."""
    return checksum(*module.state_dict().values())[:16]


def pixels_checksum(picture: Any) -> str:
    """Of a PIL image."""
    return checksum(repr(picture.size).encode(), picture.tobytes())


def _bytes_of(tensor: Any) -> memoryview:
    import torch  # here, since the command line names files before it loads torch

    return tensor.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data
