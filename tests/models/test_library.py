import json
import socket
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.engine.model.copies import ensure_copy, quantized_copies
from app.errors import UserError
from app.models import checkpoints, machine
from app.models.defaults import model_defaults
from app.models.library import delete_model, scan
from app.models.pairing import useful_drafters
from app.models.problems import Defect, Remedy
from app.models.resolve import NotDownloadedError, find_model, resolve
from app.settings import ModelOptions, Settings, SettingsFile
from tests.models.folders import (
    dflash_files,
    model_files,
    qwen_files,
    safetensors,
    write_cached,
    write_folder,
)

LARGE, SMALL = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"
DFLASH = "z-lab/Qwen3.5-4B-DFlash"


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It went online."))


def test_models_are_found_in_all_three_places_once_each(cache, tmp_path):
    write_cached(cache, SMALL, model_files())
    studio = write_folder(Path.home() / ".lmstudio/models/maker/chat-4bit", model_files())
    write_folder(studio.with_name("chat-GGUF"), {"chat-Q4.gguf": b"GGUF"})
    write_folder(tmp_path / "mine/deep/tuned", model_files())
    write_folder(tmp_path / "mine/project", {"config.json": b"{}", "lora.safetensors": b""})
    models = scan([tmp_path / "mine", tmp_path / "mine/deep/tuned", studio, cache, "~nobody-here"])
    assert [(model.name, model.source, model.problem) for model in models] == [
        ("SmolLM2 135M", "Hugging Face", None),
        ("maker/chat-4bit", "LM Studio", None),
        ("chat-Q4.gguf", "LM Studio", Defect("gguf")),
        ("tuned", "Folder", None),
    ]
    assert {models[0].size_bytes, models[1].size_bytes} == {sum(map(len, model_files().values()))}
    for model in (models[0], models[1], models[3]):
        for name in (model.name, model.ref):
            assert find_model(name, [tmp_path / "mine"]).path == model.path


def test_lm_studio_is_followed_to_where_it_was_moved(tmp_path):
    write_folder(Path.home() / ".cache/lm-studio/models/old/model", model_files())
    assert [model.name for model in scan()] == ["old/model"]
    write_folder(Path.home(), {".lmstudio-home-pointer": f"{tmp_path}/moved\n".encode()})
    settings = json.dumps({"downloadsFolder": str(tmp_path / "disk")}).encode("utf-8-sig")
    write_folder(tmp_path / "moved", {"settings.json": settings})
    write_folder(tmp_path / "disk/new/model", model_files())
    assert [model.name for model in scan()] == ["new/model"]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model.safetensors": model_files()["model.safetensors"][:-1]}, "incomplete"),
        ({"tokenizer.json": None}, "incomplete"),
        ({"model.safetensors": None, "pytorch_model.bin": b"x"}, "no model"),
        ({"model.safetensors": None, "q4.gguf": b"x"}, "GGUF"),
        ({"config.json": b"{"}, "config.json is damaged"),
        ({"config.json": b'{"model_type": "bert"}'}, "cannot run models of type 'bert'"),
        ({"config.json": b'{"model_type": "llama", "model_file": "a.py"}'}, "own Python code"),
    ],
)
def test_what_cannot_load_is_listed_with_the_reason(cache, changes, reason):
    files = {name: data for name, data in (model_files() | changes).items() if data is not None}
    write_cached(cache, "maker/model", files)
    assert reason in str(scan()[0].problem)
    with pytest.raises(UserError, match="partly downloaded" if reason == "incomplete" else reason):
        find_model("maker/model")


def test_the_aliases_are_those_of_mlx_lm():
    from mlx_lm import utils

    by_architecture = {family for family, _ in utils.MODEL_ARCHITECTURE_REMAPPING}
    assert set(utils.MODEL_REMAPPING) | by_architecture == checkpoints.ALIASED_TYPES


def test_a_half_fetched_update_does_not_hide_the_whole_snapshot(cache):
    whole = write_cached(cache, SMALL, model_files(), "a" * 40)
    write_cached(cache, SMALL, {"config.json": b"{}"}, "b" * 40)
    for name in ("smollm2-135m", SMALL.lower(), f"https://huggingface.co/{SMALL}/tree/main"):
        assert find_model(name).path == whole


def test_the_default_model_is_offered_with_its_size():
    with pytest.raises(NotDownloadedError, match=r"\(3.4 GB\) is not downloaded") as raised:
        resolve(Settings())
    assert raised.value.remedy == Remedy("download", LARGE)


def test_the_default_is_a_model_that_is_here_if_the_recommended_one_is_not(cache):
    for repo_id, name in (SMALL, "SmolLM2 135M"), (LARGE, "SmolLM2 1.7B"):
        write_cached(cache, repo_id, model_files())
        assert resolve(Settings()).spec.target.name == name


@given(st.text() | st.sampled_from(["/no/such/folder", "~nobody-here/x", "x" * 5000, "../.."]))
def test_any_other_name_is_refused_in_one_line(name):
    with pytest.raises(UserError) as raised:
        find_model(name)
    assert "\n" not in str(raised.value)


def test_auto_offers_the_paired_drafter_and_then_uses_it(cache):
    write_cached(cache, LARGE, model_files())
    found = resolve(Settings())
    assert (found.spec.drafter, found.notices, found.missing_drafter.id) == (None, [], SMALL)
    drafter = write_cached(cache, SMALL, model_files())
    found = resolve(Settings())
    assert (found.spec.drafter.path, found.notices, found.missing_drafter) == (drafter, [], None)
    assert resolve(Settings(), drafter="lookup").spec.drafter is None


@pytest.mark.parametrize("folder", ["Qwen3.5-4B-MLX-6bit", "my favourite [old]"])
def test_a_target_in_any_folder_is_paired(cache, tmp_path, folder):
    target = str(write_folder(tmp_path / folder, qwen_files()))
    assert resolve(Settings(), target).missing_drafter.id == DFLASH
    drafter = write_cached(cache, DFLASH, dflash_files())
    assert resolve(Settings(), target).spec.drafter.path == drafter


def test_a_drafter_named_after_an_unlisted_target_is_paired(cache):
    write_cached(cache, "maker/Other-7B-4bit", qwen_files())
    drafter = write_cached(cache, "z-lab/Other-7B-DFlash", dflash_files())
    assert resolve(Settings(), "maker/Other-7B-4bit").spec.drafter.path == drafter


@pytest.mark.parametrize(("gib", "offered"), [(8, True), (6.5, False)])
def test_a_drafter_is_offered_by_its_size_in_memory(cache, monkeypatch, gib, offered):
    monkeypatch.setattr(machine, "this_machine", lambda: machine.Machine(True, gib * 2**30))
    write_cached(cache, "mlx-community/Qwen3.5-4B-4bit", qwen_files())
    assert bool(resolve(Settings(), "qwen3.5-4b").missing_drafter) == offered


def test_a_drafter_on_disk_is_left_out_if_memory_cannot_hold_both(cache, monkeypatch):
    monkeypatch.setattr(machine, "this_machine", lambda: machine.Machine(False, 2_850_000_000))
    for repo_id in LARGE, SMALL:
        write_cached(cache, repo_id, model_files())
    found = resolve(Settings(), LARGE)
    assert found.spec.drafter is None
    assert "no memory for both" in found.notices[0].text
    assert useful_drafters(found.spec.target, scan()) == []
    assert resolve(Settings(), LARGE, SMALL).spec.drafter


def test_a_missing_or_wrong_drafter_costs_only_speed(cache):
    write_cached(cache, "Qwen/Qwen3.5-4B", qwen_files())
    write_cached(cache, DFLASH, dflash_files(hidden_size=64))
    for drafter, reason in (("auto", "hidden size"), ("no/such", "not downloaded")):
        found = resolve(Settings(), "Qwen/Qwen3.5-4B", drafter)
        assert found.spec.drafter is None
        assert [reason in notice.text for notice in found.notices] == [True]
    with pytest.raises(UserError, match="is a drafter and cannot chat"):
        resolve(Settings(), DFLASH)


def test_only_drafters_that_could_help_are_listed(cache):
    write_cached(cache, "maker/target", qwen_files() | {"model.safetensors": safetensors(9000)})
    write_cached(cache, "maker/alien", model_files(vocabulary={"z": 0}))
    write_cached(cache, "maker/as-large", model_files(8000))
    write_cached(cache, "maker/small", model_files())
    write_cached(cache, "maker/for-another", dflash_files(hidden_size=64))
    write_cached(cache, DFLASH, dflash_files())
    useful = useful_drafters(find_model("maker/target"), scan())
    assert [model.name for model in useful] == [DFLASH, "maker/small"]


def test_options_belong_to_one_model_by_any_of_its_names_and_old_ones_to_the_rest(cache, home):
    snapshot = write_cached(cache, LARGE, model_files())
    write_cached(cache, SMALL, model_files())
    (home / "settings.json").write_text('{"version": 1, "drafter": "lookup", "bits": "8"}')
    old = SettingsFile().load(pytest.fail)
    assert (resolve(old, LARGE).spec.drafter, resolve(old, LARGE).spec.bits) == (None, "8")
    own = {resolve(old, LARGE).key: ModelOptions("auto", "none")}
    SettingsFile().store(replace(old, model_options=own))
    settings = SettingsFile().load(pytest.fail)
    for name in "smollm2-1.7b", LARGE.upper(), str(snapshot):
        assert resolve(settings, name).spec.bits == "none"
    assert resolve(settings, LARGE).spec.drafter.name == "SmolLM2 135M"
    assert resolve(settings, SMALL).spec.bits == "8"


def test_deleting_takes_the_quantized_copies_and_no_other_model(cache):
    gone, kept = (write_cached(cache, name, model_files()) for name in ("a/gone", "b/kept"))
    for source in (gone, kept):
        ensure_copy(source, 4, lambda copy: write_folder(copy, model_files()), lambda *_: None)
    delete_model(scan()[0])
    assert [(model.name, model.problem) for model in scan()] == [("b/kept", None)]
    assert [len(quantized_copies(source)) for source in (gone, kept)] == [0, 1]


def test_deleting_from_a_users_folder_leaves_their_other_files(tmp_path):
    write_folder(tmp_path / "mine/plain", model_files() | {"README.md": b""})
    write_folder(tmp_path / "mine/work", model_files() | {"thesis.tex": b""})
    write_folder(tmp_path / "mine", {"a.gguf": b"", "photo.jpg": b""})
    (tmp_path / "mine/link").symlink_to(write_folder(tmp_path / "elsewhere", model_files()))
    for model in scan([tmp_path / "mine"]):
        delete_model(model)
    left = sorted(path.name for path in (tmp_path / "mine").rglob("*"))
    assert left == ["photo.jpg", "thesis.tex", "work"]
    assert find_model(str(tmp_path / "elsewhere"))


KEYS = ["model_type", "architectures", "text_config", "hidden_size", "dflash_config", "vocab_size"]
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["llama", "DFlashDraftModel"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=5,
)


@given(st.sampled_from(list(model_files())), st.binary() | VALUES.map(json.dumps).map(str.encode))
def test_any_content_in_a_models_files_is_survived(tmp_path, name, content):
    write_folder(tmp_path / "mine/target", qwen_files())
    folder = write_folder(tmp_path / "mine/odd", model_files() | {name: content})
    models = scan([tmp_path / "mine"])
    assert [model.name for model in models] == ["odd", "target"]
    useful_drafters(models[1].checkpoint, models)
    if not models[0].problem and not models[0].is_drafter:
        model_defaults(resolve(Settings(), str(folder)).spec.target)
