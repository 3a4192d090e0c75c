"""Weights from a hub of the tests' own, through the real client."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import open_clip
import pytest
import timm
import torch
from huggingface_hub import constants, file_download
from safetensors.torch import load, save

from fslkit import FslkitError, build
from fslkit.models.downloads import fetch_weights

NAMES, WEIGHTS = ["model.safetensors", "pytorch_model.bin"], b"some weights" * 9


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append(self.command)
        content = hub.files.get(self.path.rpartition("/")[2])
        headers = {"X-Repo-Commit": "c" * 40, "Content-Length": len(content or b"")}
        if content is None:
            headers["X-Error-Code"] = "EntryNotFound"
        else:
            headers |= {"ETag": f'"{hashlib.sha256(content).hexdigest()}"', **hub.headers}
        self.send_response(403 if hub.closed else 404 if content is None else 200)
        for name, value in ({"Content-Length": 0} if hub.closed else headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        return content

    def do_GET(self):
        if content := self.do_HEAD():
            self.wfile.write(content[::-1] if self.server.garbles else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files, server.requests, server.headers = {NAMES[0]: WEIGHTS}, [], {}
    server.closed = server.garbles = False
    address, connect = f"http://127.0.0.1:{server.server_port}", socket.create_connection

    def only_to_it(target, *arguments, **options):
        assert tuple(target) == server.server_address
        return connect(target, *arguments, **options)

    monkeypatch.setattr(socket, "create_connection", only_to_it)
    monkeypatch.setenv("FSLKIT_CACHE", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    assert huggingface_hub.hf_hub_url("a/b", "c").startswith(address)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(params=["links", "no links", "shared store"])
def layout(request, hub, monkeypatch):
    """The three ways in which the client keeps a file. The second is Windows'."""
    if request.param == "no links":
        monkeypatch.setattr(file_download, "are_symlinks_supported", lambda *_: False)
    if request.param == "shared store":
        if not hasattr(file_download, "try_link_from_shared_store"):
            pytest.skip("this huggingface_hub has no shared store")

        def xet_get(incomplete_path, **_):
            incomplete_path.write_bytes(WEIGHTS)

        hub.headers = {"X-Xet-Hash": "a" * 64, "X-Xet-Refresh-Route": constants.ENDPOINT}
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
        monkeypatch.setattr(file_download, "is_xet_available", lambda: True)
        monkeypatch.setattr(file_download, "xet_get", xet_get)


def damage(file):
    """Its size stays, so the client takes it for whole."""
    file.chmod(0o644)
    file.write_bytes(file.read_bytes()[:-4] + b"\1\2\3\4")


def test_cached_weights_ask_nothing(hub, layout):
    first = fetch_weights("kit/net", NAMES)
    hub.requests.clear()
    assert fetch_weights("kit/net", NAMES) == first and hub.requests == []


def test_damaged_weights_are_fetched_again_once(hub, layout, capsys):
    damage(fetch_weights("kit/net", NAMES))
    assert [fetch_weights("kit/net", NAMES).read_bytes() for _ in range(2)] == [WEIGHTS] * 2
    assert capsys.readouterr().out.count("are damaged, so they are fetched again") == 1


def test_damaged_weights_are_not_used_without_the_hub(hub, layout):
    damage(fetch_weights("kit/net", NAMES))
    hub.closed = True
    with pytest.raises(FslkitError, match="are damaged, and could not be fetched again"):
        fetch_weights("kit/net", NAMES)


def test_weights_that_the_client_alone_cached_are_checked_too(hub, layout, tmp_path):
    """As fslkit 0.2.0 left them."""
    file = huggingface_hub.hf_hub_download("kit/net", NAMES[0], cache_dir=tmp_path / "weights")
    hub.closed = True
    assert fetch_weights("kit/net", NAMES).read_bytes() == WEIGHTS
    hub.closed = False
    damage(tmp_path / file)
    assert fetch_weights("kit/net", NAMES).read_bytes() == WEIGHTS


def test_a_damaged_file_that_two_models_share_is_not_passed_on(hub, layout):
    damage(fetch_weights("kit/net", NAMES))
    assert fetch_weights("kit/twin", NAMES).read_bytes() == WEIGHTS


def test_what_arrives_damaged_is_never_used(hub, monkeypatch):
    monkeypatch.setattr(file_download, "are_symlinks_supported", lambda *_: False)
    hub.garbles = True
    with pytest.raises(FslkitError, match="does not have its checksum"):
        fetch_weights("kit/net", NAMES)
    hub.closed = True
    with pytest.raises(FslkitError, match="Go online once"):
        fetch_weights("kit/net", NAMES)


def test_an_older_kind_of_file_serves_where_there_is_no_other(hub):
    hub.files = {NAMES[1]: WEIGHTS}
    assert fetch_weights("kit/net", NAMES).name == NAMES[1]


@pytest.mark.parametrize("kind", ["timm", "clip"])
def test_a_model_is_built_from_the_checked_file(hub, kind, tiny_clip, tmp_path, monkeypatch):
    if kind == "timm":
        name, settings, key = "timm:test_resnet", {}, "conv1.0.weight"
        hub.files = {NAMES[0]: save(timm.create_model("test_resnet").state_dict())}
    else:
        name, settings, key = "clip", {"backbone": "clip:tiny/ours"}, "visual.proj"
        hub.files = {"open_clip_model.safetensors": (tmp_path / tiny_clip["weights"]).read_bytes()}
        monkeypatch.setattr(open_clip, "get_pretrained_cfg", lambda *_: {"hf_hub": "kit/tiny/"})
    first = build(name, seed=1, **settings).backbone.net.state_dict()
    assert torch.equal(first[key], load(*hub.files.values())[key])
    hub.requests.clear()
    build(name, **settings)
    assert hub.requests == []
    damage(*tmp_path.glob("weights/*/snapshots/*/*"))
    torch.testing.assert_close(build(name, **settings).backbone.net.state_dict(), first, atol=0, rtol=0)
    assert "GET" in hub.requests


def test_a_timm_name_with_no_weights_says_so(hub):
    with pytest.raises(FslkitError, match="timm has no pretrained weights for coatnet_0_224"):
        build("timm:coatnet_0_224")
    assert hub.requests == []
