"""Downloads are tried against a server of our own, on loopback."""

import hashlib
import io
import shutil
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import platformdirs.windows
import pytest

from fslkit import FslkitError, load_dataset, storage
from fslkit.data.benchmarks.cards import load_card
from fslkit.data.benchmarks.install import install, is_present

CARD = replace(load_card("ucmerced"), downloads={})


@pytest.fixture
def archive(tmp_path, make_folder):
    make_folder(tmp_path / "source" / "UCMerced_LandUse" / "Images", ["beach", "river"], 3, suffix="tif")
    return Path(shutil.make_archive(tmp_path / "ucm", "zip", tmp_path / "source"))


@pytest.fixture
def served(archive):
    body = archive.read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:100] if self.path == "/cut" else body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address, checksum = f"http://127.0.0.1:{server.server_port}", f"md5:{hashlib.md5(body).hexdigest()}"
        yield lambda path, checksum=checksum: replace(CARD, downloads={address + path: checksum})
        server.shutdown()


def test_a_download_is_checked_and_unpacked(served, data_folder):
    install(served("/whole"))
    assert is_present("ucmerced")
    data = load_dataset("ucmerced")
    assert (data.test.classes, len(data.test), data.partial) == (["beach", "river"], 6, True)


@pytest.mark.parametrize(
    ("path", "changes", "message"),
    [
        ("/gone", {}, "Could not download"),
        ("/cut", {}, "Could not download"),
        ("/whole", {"checksum": "md5:" + "0" * 32}, "fails its checksum"),
    ],
)
def test_a_bad_download_leaves_nothing(served, data_folder, path, changes, message):
    with pytest.raises(FslkitError, match=f"{message}.*--from FILE"):
        install(served(path, **changes))
    assert [entry for entry in data_folder.iterdir() if entry.suffix != ".lock"] == []


@pytest.mark.parametrize("source", ["ucm.zip", "source", "source/UCMerced_LandUse/Images"])
def test_from_an_archive_or_a_folder_and_never_over_a_copy(archive, data_folder, source):
    install(CARD, archive.parent / source)
    assert is_present("ucmerced") and len(load_dataset("ucmerced").test) == 6
    with pytest.raises(FslkitError, match="already in"):
        install(CARD, archive)


def test_a_cut_archive_or_another_dataset_is_refused(archive, data_folder, toy_folder):
    archive.write_bytes(archive.read_bytes()[:5000])
    with pytest.raises(FslkitError, match="Cannot unpack .*ucm.zip"):
        install(CARD, archive)
    with pytest.raises(FslkitError, match="Found no UC Merced pictures"):
        install(CARD, toy_folder)
    assert not is_present("ucmerced")


def test_an_archive_cannot_write_outside_its_folder(tmp_path, data_folder):
    with tarfile.open(tmp_path / "bad.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../../escaped.tif"), io.BytesIO())
    with pytest.raises(FslkitError, match="Cannot unpack"):
        install(CARD, tmp_path / "bad.tar")
    assert list(tmp_path.rglob("escaped.tif")) == []


@pytest.mark.parametrize(("offset", "value", "cause"), [(8, 1, "password"), (10, 9, "compression")])
def test_a_zip_that_python_cannot_open_is_explained(tmp_path, data_folder, offset, value, cause):
    with zipfile.ZipFile(file := tmp_path / "ucm.zip", "w") as zipped:
        zipped.writestr("beach/beach00.tif", "pixels")
    data = bytearray(file.read_bytes())
    data[data.index(b"PK\1\2") + offset] = value  # the directory's flag for encryption, or Deflate64's number
    file.write_bytes(data)
    with pytest.raises(FslkitError, match=f"{cause}.*another program"):
        install(CARD, file)


def test_on_windows_neither_default_folder_lies_in_the_other(tmp_path, monkeypatch):
    monkeypatch.delenv("FSLKIT_DATA")
    monkeypatch.delenv("FSLKIT_CACHE")
    monkeypatch.setattr(platformdirs, "PlatformDirs", platformdirs.windows.Windows)
    monkeypatch.setattr(platformdirs.windows, "get_win_folder", lambda name: str(tmp_path))
    data, cache = storage.data_dir(), storage.cache_dir()
    assert cache == tmp_path.resolve() / "fslkit" / "fslkit" / "Cache"
    assert not data.is_relative_to(cache) and not cache.is_relative_to(data)


def test_the_data_command_lists_imports_and_refuses(fslkit, archive, data_folder):
    assert "glyphs           built in" in fslkit("data")
    assert "does not exist" in fslkit("data", "ucmerced", "--from", "nowhere.zip", fails=True)
    assert "Unknown dataset" in fslkit("data", "ucmerce", fails=True)
    assert "2 classes, 6 images" in fslkit("data", "ucmerced", "--from", archive)
    assert "ucmerced         present" in fslkit("data")
