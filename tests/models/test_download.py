import shutil
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from huggingface_hub import close_session, constants, scan_cache_dir, snapshot_download

from app.errors import CancelledError, UserError
from app.models import download as download_module
from app.models.download import download
from app.models.library import scan
from app.models.network import mirror_address, proxy_address, save_token, token_file
from app.models.problems import ModelError
from app.models.resolve import NotDownloadedError, find_model
from app.settings import Network
from tests.models.folders import model_files, safetensors
from tests.models.mock_hub import dead_address, running_socks_proxy

REPO = "maker/model"
FILES = model_files(weight_bytes=300_000)
TOTAL = sum(map(len, FILES.values()))
SMALL = TOTAL - len(FILES["model.safetensors"])


@pytest.fixture(autouse=True)
def published(hub):
    hub.repos[REPO] = dict(FILES)


def fetch(cancel=None, **network):
    seen = []
    folder = download(REPO, Network(**network), lambda *sizes: seen.append(sizes), cancel)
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
    with pytest.raises(UserError, match="Check the network"):
        download(REPO, Network(), lambda *_: None)
    assert scan()[0].resumable
    hub.bytes_left = None
    assert download(REPO, Network(), lambda *_: None) == find_model(REPO).path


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
        download(REPO, Network(), progress, cancel)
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
    with dead_address() as address:
        monkeypatch.setenv("HF_ENDPOINT", address)
        with pytest.raises(UserError, match=r"Could not reach 127.0.0.1:\d+. Check the network"):
            fetch()


def test_the_mirror_in_the_settings_comes_before_the_environments(hub, monkeypatch):
    with dead_address() as address:
        monkeypatch.setenv("HF_ENDPOINT", address)
        fetch(mirror=hub.url)


@pytest.mark.parametrize("where", ["settings", "environment"])
def test_a_download_goes_through_a_socks_proxy(hub, monkeypatch, where):
    with running_socks_proxy(hub) as proxy, dead_address() as unreachable:
        if where == "environment":
            monkeypatch.setenv("all_proxy", proxy.url)
            monkeypatch.setenv("no_proxy", "")
            close_session()
        fetch(mirror=unreachable, proxy=proxy.url if where == "settings" else "")
    assert set(proxy.ports) == {int(unreachable.rpartition(":")[2])}


def test_a_proxy_that_does_not_work_is_named_without_its_password(hub):
    with dead_address() as address, pytest.raises(ModelError, match="through the proxy") as raised:
        fetch(proxy=address.replace("//", "//me:secret@"))
    assert "secret" not in str(raised.value)
    with pytest.raises(ModelError, match="must begin with") as raised:
        fetch(proxy=hub.url.replace("http", "socks4"))
    assert (raised.value.remedy.code, hub.requests) == ("network", [])


@pytest.mark.parametrize(
    ("parse", "typed", "kept"),
    [
        (mirror_address, " mirror.example/hub/ ", "https://mirror.example/hub"),
        (mirror_address, "socks5://mirror.example", None),
        (mirror_address, "my mirror", None),
        (proxy_address, "127.0.0.1:7890", "http://127.0.0.1:7890"),
        (proxy_address, "SOCKS://me:word@[::1]:1080/", "socks5://me:word@[::1]:1080"),
        (proxy_address, "socks4://127.0.0.1:1080", None),
        (proxy_address, "127.0.0.1:port", None),
        (proxy_address, "  ", ""),
    ],
)
def test_addresses_are_taken_as_people_write_them(parse, typed, kept):
    if kept is None:
        with pytest.raises(UserError, match="looks like"):
            parse(typed)
    else:
        assert parse(typed) == kept


def test_the_token_is_kept_privately_where_huggingface_hub_finds_it(hub):
    save_token(" hf_example\n")
    assert token_file().stat().st_mode & 0o077 == 0
    fetch()
    assert {header for _, header in hub.requests} == {"Bearer hf_example"}
    with pytest.raises(UserError, match="not a token"):
        save_token("hf_ex ample…")
    save_token("")
    fetch()
    assert hub.requests[-1][1] is None


def test_offline_mode_is_obeyed(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="offline mode"):
        fetch()
    assert hub.requests == []


def test_sleep_is_held_off_while_the_files_arrive(hub, monkeypatch):
    @contextmanager
    def no_sleep(reason):
        assert hub.fetched == []
        yield
        held_for.extend(name for name, _ in hub.fetched)

    held_for = []
    monkeypatch.setattr(download_module, "no_sleep", no_sleep)
    fetch()
    assert set(held_for) == set(FILES)


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((404, {"X-Error-Code": "RepoNotFound"}, b""), "has no model maker/model"),
        ((403, {"X-Error-Code": "GatedRepo"}, b""), "is gated"),
        ((429, {"RateLimit": '"api";r=0;t=55'}, b""), "too many requests.* in 55 s"),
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
