import json
import socket
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.engine.model.copies import ensure_copy, quantized_copies
from app.errors import UserError
from app.models import checkpoints, machine
from app.models.defaults import model_defaults
from app.models.library import drafters_for, scan
from app.models.removal import delete_model
from app.models.resolve import NotDownloadedError, drafter_offer, find_model, resolve_spec
from tests.models.folders import dflash_files, model_files, qwen_files, write_cached, write_folder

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
        ("chat-Q4.gguf", "LM Studio", checkpoints.GGUF),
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
    assert reason in scan()[0].problem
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
    with pytest.raises(NotDownloadedError, match=rf"\(3.4 GB\).*pull {LARGE}") as raised:
        resolve_spec(None)
    assert raised.value.repo_id == LARGE


@given(st.text() | st.sampled_from(["/no/such/folder", "~nobody-here/x", "x" * 5000, "../.."]))
def test_any_other_name_is_refused_in_one_line(name):
    with pytest.raises(UserError) as raised:
        find_model(name)
    assert "\n" not in str(raised.value)


def test_auto_offers_the_paired_drafter_and_then_uses_it(cache):
    write_cached(cache, LARGE, model_files())
    spec, [notice] = resolve_spec(None)
    assert spec.drafter is None
    assert f"{SMALL} (272 MB)" in notice
    assert drafter_offer(spec.target).id == SMALL
    drafter = write_cached(cache, SMALL, model_files())
    spec, notices = resolve_spec(None)
    assert (spec.drafter.path, notices, drafter_offer(spec.target)) == (drafter, [], None)
    assert resolve_spec(None, "lookup")[0].drafter is None


@pytest.mark.parametrize("folder", ["Qwen3.5-4B-MLX-6bit", "my favourite"])
def test_a_target_in_any_folder_is_paired(cache, tmp_path, folder):
    target = write_folder(tmp_path / folder, qwen_files())
    assert DFLASH in resolve_spec(str(target))[1][0]
    drafter = write_cached(cache, DFLASH, dflash_files())
    assert resolve_spec(str(target))[0].drafter.path == drafter


def test_a_drafter_named_after_an_unlisted_target_is_paired(cache):
    write_cached(cache, "maker/Other-7B-4bit", qwen_files())
    drafter = write_cached(cache, "z-lab/Other-7B-DFlash", dflash_files())
    assert resolve_spec("maker/Other-7B-4bit")[0].drafter.path == drafter


def test_no_drafter_is_offered_that_memory_cannot_hold(cache, monkeypatch):
    monkeypatch.setattr(machine, "this_machine", lambda: machine.Machine(True, 8 * 2**30))
    write_cached(cache, "mlx-community/Qwen3.5-4B-4bit", qwen_files())
    assert resolve_spec("qwen3.5-4b")[1] == []


def test_a_missing_or_wrong_drafter_costs_only_speed(cache):
    write_cached(cache, "Qwen/Qwen3.5-4B", qwen_files())
    write_cached(cache, DFLASH, dflash_files(hidden_size=64))
    for drafter, reason in (("auto", "hidden size"), ("no/such", "not downloaded")):
        spec, [notice] = resolve_spec("Qwen/Qwen3.5-4B", drafter)
        assert spec.drafter is None
        assert reason in notice
    with pytest.raises(UserError, match="is a drafter and cannot chat"):
        resolve_spec(DFLASH)


def test_drafters_are_listed_with_why_they_do_not_fit(cache):
    target = write_cached(cache, "maker/target", qwen_files())
    write_cached(cache, "maker/alien", model_files(vocabulary={"z": 0}))
    write_cached(cache, "maker/small", model_files())
    write_cached(cache, DFLASH, dflash_files())
    assert [(model.name, reason) for model, reason in drafters_for(target, scan())] == [
        (DFLASH, None),
        ("maker/small", None),
        ("maker/alien", "it uses another tokenizer than the model"),
    ]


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
    drafters_for(models[1].path, models)
    if not models[0].problem and not models[0].is_drafter:
        model_defaults(resolve_spec(str(folder))[0].target)
