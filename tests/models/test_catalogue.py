import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.engine.options import Checkpoint, Sampling
from app.models.catalogue import all_entries, entries, find_entry, quick_start, recommended
from app.models.defaults import model_defaults
from app.models.library import LocalModel
from app.models.machine import Machine, fit, format_size
from app.models.pairing import entry_for, model_that_sees


@pytest.mark.parametrize(
    ("mac", "gib", "name"),
    [
        (False, 2, "SmolLM2 360M"),
        (False, 3.8, "SmolLM2 1.7B"),
        (False, 128, "SmolLM2 1.7B"),
        (True, 8, "Qwen3.5 4B"),
        (True, 16, "Qwen3.5 4B"),
        (True, 24, "Qwen3.5 9B"),
        (True, 32, "Qwen3.8 27B"),
        (True, 36, "Qwen3.6 35B"),
    ],
)
def test_the_recommended_model_suits_the_machine(mac, gib, name):
    machine = Machine(mac, int(gib * 2**30))
    entry = recommended(machine)
    assert entry.name == name
    assert {entry, quick_start()} <= set(entries(machine))
    assert fit(entry.weight_bytes, machine) != "too_large"


def test_fit_has_three_steps():
    fits = [fit(gb * 10**9, Machine(True, 16 * 2**30)) for gb in (6, 11, 16)]
    assert fits == ["fits", "tight", "too_large"]


def test_sizes_read_as_on_hugging_face():
    sizes = [format_size(size) for size in (1500, 272_437_573, 999_900_000, 3_426_155_020)]
    assert sizes == ["2 kB", "272 MB", "1.0 GB", "3.4 GB"]


def test_every_entry_is_found_by_each_of_its_names():
    for entry in all_entries():
        names = (entry.name, entry.short_name, entry.id, entry.id.upper(), entry.id.split("/")[1])
        assert {find_entry(name) for name in names} == {entry}


@pytest.mark.parametrize(
    ("name", "known_as"),
    [
        ("Qwen/Qwen3.5-4B", "Qwen3.5 4B"),
        ("lmstudio-community/Qwen3.5-4B-MLX-8bit", "Qwen3.5 4B"),
        ("Qwen3-4B-4bit-DWQ", "Qwen3 4B"),
        ("qwen3.6-35b-a3b-bf16", "Qwen3.6 35B"),
        ("Nemotron-3.5-Lightning-30B-A3B-mxfp4", "Nemotron 3.5 Lightning 30B"),
        ("Qwen/Qwen3-4B-Instruct-2507", None),
        ("Qwen/Qwen3-14B", None),
    ],
)
def test_a_model_is_recognised_in_any_quantization(tmp_path, name, known_as):
    entry = entry_for(Checkpoint(name, tmp_path))
    assert (entry and entry.name) == known_as


@pytest.mark.parametrize(
    ("stated", "sampling"),
    [
        ({"temperature": 0.6, "top_k": 20, "do_sample": True}, Sampling(0.6, top_k=20)),
        ({"do_sample": True, "top_p": 0.95}, Sampling(1.0, 0.95)),
        ({"do_sample": False, "temperature": 0.7}, Sampling()),
        ({"temperature": 0.6, "top_k": -1, "top_p": "high"}, Sampling(0.6)),
        ({"eos_token_id": 2}, Sampling(0.2, 0.9)),
    ],
)
def test_sampling_comes_from_the_model_or_else_the_catalogue(tmp_path, stated, sampling):
    (tmp_path / "generation_config.json").write_text(json.dumps(stated))
    assert model_defaults(Checkpoint("SmolLM2-360M-Instruct", tmp_path)).sampling == sampling


def test_a_thinking_model_has_its_cards_values_for_each_mode(tmp_path):
    (tmp_path / "generation_config.json").write_text('{"temperature": 0.6}')
    defaults = model_defaults(Checkpoint("Qwen3.5-9B-4bit", tmp_path))
    assert defaults.sampling == Sampling(0.7, 0.8, 20, presence_penalty=1.5)
    assert defaults.thinking_sampling == Sampling(1.0, 0.95, 20, presence_penalty=1.5)
    assert model_defaults(Checkpoint("Qwen3-4B-4bit", tmp_path)).thinking is False


@given(
    st.dictionaries(
        st.sampled_from(["temperature", "top_p", "top_k", "min_p", "do_sample"]),
        st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just(10**400),
    )
)
def test_any_generation_config_gives_usable_sampling(tmp_path, stated):
    (tmp_path / "generation_config.json").write_text(json.dumps(stated))
    assert type(model_defaults(Checkpoint("mine", tmp_path)).sampling.top_k) is int


def test_a_model_that_sees_is_offered_from_the_disk_before_any_download(tmp_path):
    entry = find_entry("SmolVLM 256M")
    local = LocalModel(entry.id, entry.id, tmp_path, "Hugging Face", 1, 1, None, False)
    assert model_that_sees([local]) == (entry, local)
    for models, blind in (([], None), ([local], entry.id)):
        offered, on_disk = model_that_sees(models, blind)
        assert offered.sees and on_disk is None
