import shutil
import socket
import threading
from types import SimpleNamespace

import pytest
from huggingface_hub import scan_cache_dir, snapshot_download

from app.errors import CancelledError, UserError
from app.models import download as download_module
from app.models.download import download
from app.models.library import scan
from app.models.resolve import NotDownloadedError, find_model
from tests.models.folders import model_files, safetensors

REPO = "maker/model"
FILES = model_files(weight_bytes=300_000)
TOTAL = sum(map(len, FILES.values()))
SMALL = TOTAL - len(FILES["model.safetensors"])


@pytest.fixture(autouse=True)
def published(hub):
    hub.repos[REPO] = dict(FILES)


def fetch(cancel=None):
    seen = []
    folder = download(REPO, lambda done, total: seen.append((done, total)), cancel)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == FILES
    return seen


def test_only_what_loading_needs_lands_in_the_hugging_face_cache(hub, cache):
    unwanted = ["modeling.py", "tokenizer.py", "onnx/model.onnx", "onnx/config.json", "README.md"]
    unwanted += ["pytorch_model.bin", "consolidated.safetensors", "model.fp16.safetensors"]
    hub.repos[REPO].update(dict.fromkeys([*unwanted, "../config.json"], b"unwanted"))
    seen = fetch()
    assert (seen[0], seen[-1], sorted(seen)) == ((0, TOTAL), (TOTAL, TOTAL), seen)
    assert (scan_cache_dir(cache).warnings, scan_cache_dir(cache).size_on_disk) == ([], TOTAL)
    offline = snapshot_download(REPO, cache_dir=cache, local_files_only=True)
    assert str(find_model(REPO).path) == offline
    hub.fetched.clear()
    fetch()
    assert hub.fetched == []


def test_a_sharded_model_is_incomplete_until_its_last_shard(hub):
    del hub.repos[REPO]["model.safetensors"]
    for shard in (1, 2):
        hub.repos[REPO][f"model-0000{shard}-of-00002.safetensors"] = safetensors(1000 + shard)
    hub.bytes_left = SMALL + 1500
    with pytest.raises(UserError, match="what has arrived is kept"):
        download(REPO, lambda *_: None)
    assert scan()[0].resumable
    hub.bytes_left = None
    assert download(REPO, lambda *_: None) == find_model(REPO).path


@pytest.mark.parametrize("honour_range", [True, False])
def test_a_download_cut_off_halfway_resumes(hub, honour_range):
    hub.bytes_left = SMALL + 150_000
    with pytest.raises(UserError, match="Check the network"):
        fetch()
    with pytest.raises(NotDownloadedError, match="only partly downloaded"):
        find_model(REPO)
    hub.bytes_left, hub.honour_range, hub.fetched = None, honour_range, []
    assert fetch()[0] == (SMALL + 150_000, TOTAL)
    assert hub.fetched == [("model.safetensors", 150_000 if honour_range else 0)]


def test_a_line_that_keeps_dropping_is_picked_up_again(hub):
    hub.cut_every = 100_000
    fetch()
    assert [start for name, start in hub.fetched[2:]] == [0, 100_000, 200_000, 300_000]


def test_cancel_works_while_the_server_hangs(hub, monkeypatch):
    monkeypatch.setattr(download_module, "REPORT_EVERY_S", 0)
    hub.bytes_left, hub.stall = SMALL + 1000, True
    cancel = threading.Event()

    def progress(done, total):
        if done == SMALL + 1000:
            with pytest.raises(UserError, match="already being downloaded"):
                fetch()
            threading.Timer(0.05, cancel.set).start()

    with pytest.raises(CancelledError):
        download(REPO, progress, cancel)
    hub.bytes_left = None
    assert fetch()[0] == (SMALL + 1000, TOTAL)


def test_damaged_bytes_are_not_kept(hub):
    hub.corrupt = True
    with pytest.raises(UserError, match="arrived damaged"):
        fetch()
    hub.corrupt = False
    fetch()


def test_the_free_disk_is_checked_first(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=5_000_000))
    with pytest.raises(UserError, match=r"needs 200 MB of disk space.* 5 MB free"):
        fetch()
    assert (hub.fetched, scan()) == ([], [])


def test_no_network_is_one_clear_line(monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        with pytest.raises(UserError, match="Could not reach Hugging Face"):
            fetch()


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((404, {"X-Error-Code": "RepoNotFound"}, b""), "has no model maker/model"),
        ((403, {"X-Error-Code": "GatedRepo"}, b""), "is gated"),
        ((503, {}, b""), "error 503"),
        ((200, {}, b"<html>Sign in</html>"), "sign-in page"),
        ((200, {}, b'{"id": "maker/model", "sha": "../../elsewhere"}'), "did not come from"),
    ],
)
def test_a_refusal_is_put_into_words(hub, refusal, message):
    hub.refusal = refusal
    with pytest.raises(UserError, match=message):
        fetch()


def test_a_model_that_cannot_run_is_refused_before_its_weights(hub):
    hub.repos[REPO] = model_files(model_type="bert")
    with pytest.raises(UserError, match="cannot run models of type 'bert'"):
        fetch()
    assert [name for name, _ in hub.fetched] == ["config.json", "tokenizer.json"]
    assert not scan()[0].resumable


def test_a_gguf_repository_is_refused_before_any_download(hub):
    hub.repos[REPO] = {"model-Q4.gguf": b"GGUF"}
    with pytest.raises(UserError, match="GGUF format"):
        fetch()
    assert hub.fetched == []
