import pytest
from huggingface_hub import HfApi
from hypothesis import given, settings
from hypothesis import strategies as st

from app.models.download import download
from app.models.problems import ModelError
from app.models.search import search
from app.settings import Network
from tests.models.folders import dflash_files, model_files
from tests.models.mock_hub import dead_address


def ids(results):
    return [result.id for result in results.models]


def test_only_models_that_can_chat_here_are_found(hub):
    without = lambda name: {key: data for key, data in model_files().items() if key != name}  # noqa: E731
    hub.repos = {
        "a/good": model_files(),
        "a/gguf": {"config.json": b"{}", "model.gguf": b""},
        "a/bert": model_files(model_type="bert"),
        "a/drafter": dflash_files() | {"tokenizer.json": b"{}"},
        "a/no-tokenizer": without("tokenizer.json"),
        "a/adapter": without("model.safetensors") | {"adapter_model.safetensors": b""},
        "a/bnb": model_files(quantization_config={"quant_method": "bitsandbytes"}),
        "a/gptq8": model_files(quantization_config={"quant_method": "gptq", "bits": 8}),
        "a/embedder": model_files(),
        "a/<b>\x1b[2J": model_files(),
        "a/awq": model_files(quantization_config={"quant_method": "awq", "bits": 4}),
    }
    hub.about["a/embedder"] = {"pipeline_tag": "feature-extraction"}
    names = [{"rfilename": name} for name in model_files()]
    hub.about["a/deleted"] = {"config": {"model_type": "llama"}, "siblings": names}
    assert ids(search("a/", Network())) == ["a/good", "a/awq"]
    assert hub.fetched == []


def test_a_result_tells_what_the_download_will_be(hub):
    extra = {"README.md": bytes(9000), "onnx/model.onnx": bytes(9000)}
    hub.repos = {
        "a/Qwen3.5-4B-6bit": model_files(5000, quantization_config={"bits": 6}) | extra,
        "a/plain": model_files(32_000),
        "a/old-conversion": model_files(),
    }
    packed = {"parameters": {"U32": 10**10, "F16": 5}, "total": 10**10}
    hub.about["a/old-conversion"] = {"tags": ["mlx", "4-bit"], "safetensors": packed}
    hub.about["a/plain"] = {"gated": "manual"}
    qwen, plain, old = search("a/", Network()).models
    assert [each.precision for each in (qwen, plain, old)] == ["6-bit", "bfloat16", "4-bit"]
    assert (qwen.has_drafter, plain.has_drafter, qwen.gated, plain.gated) == (1, 0, 0, 1)
    folder = download(qwen.id, Network(), lambda *_: None)
    assert qwen.download_bytes == sum(file.stat().st_size for file in folder.iterdir())
    assert (qwen.weight_bytes, old.weight_bytes) == (qwen.download_bytes, old.download_bytes)
    assert plain.weight_bytes == pytest.approx(plain.download_bytes * 8.5 / 16, abs=1)


def test_the_request_is_the_one_that_huggingface_hub_makes(hub):
    search("通义 a&b", Network())
    options = {"filter": "safetensors", "sort": "downloads", "limit": 20}
    expand = ["config", "pipeline_tag", "siblings"]
    list(HfApi(hub.url).list_models(search="通义 a&b", expand=expand, **options))
    ours, theirs = (sorted(path.replace("?", "&").split("&")) for path, _ in hub.requests)
    assert ours == theirs


def test_pages_are_read_until_there_is_enough_to_show_and_all_from_the_mirror(hub):
    hub.repos = {
        f"a/m{number}": model_files(model_type="bert" if number % 4 else "llama")
        for number in range(50)
    }
    with dead_address() as hub.elsewhere:
        first = search("a/m", Network())
        second = search("a/m", Network(), first.more)
    assert (len(first.models), second.more) == (10, None)
    assert ids(first) + ids(second) == [f"a/m{number}" for number in range(0, 50, 4)]


@pytest.mark.parametrize(
    ("refusal", "message", "remedy"),
    [
        ((429, {"RateLimit": '"api";r=0;t=55'}, b""), "Try again in 55 s", None),
        ((429, {"Retry-After": "7"}, b""), "Try again in 7 s", None),
        ((429, {}, b""), "in a few minutes", None),
        ((401, {}, b""), "did not accept your token", "token"),
        ((404, {}, b""), "offer no search", "network"),
        ((500, {}, b""), "error 500", None),
        ((200, {}, b"<html>Sign in</html>"), "sign-in page", "network"),
        ((200, {}, b'{"models": []}'), "did not come from", "network"),
    ],
)
def test_a_refusal_is_told_at_once_and_not_tried_again(hub, refusal, message, remedy):
    hub.refusal = refusal
    with pytest.raises(ModelError, match=message) as raised:
        search("qwen", Network())
    assert (raised.value.remedy and raised.value.remedy.code, len(hub.requests)) == (remedy, 1)


KEYS = st.sampled_from(["architectures", "quantization_config", "quant_method", "bits"])
VALUES = st.recursive(
    st.none() | st.integers(0, 9) | st.floats(0, 9) | st.sampled_from(["awq", "<b>\x1b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=4,
)


@settings(max_examples=25)
@given(st.dictionaries(KEYS, VALUES))
def test_one_publishers_odd_config_spoils_no_search(hub, config):
    hub.repos = {"a/odd": model_files(**config), "a/good": model_files()}
    results = search("a/", Network()).models
    assert results[-1].id == "a/good"
    assert "<" not in results[0].precision
