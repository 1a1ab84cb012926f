import functools
import json
from dataclasses import replace
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.engine.drafters.draft_model import DraftModel
from app.engine.drafters.lookup import Lookup
from app.engine.drafters.recycling import Recycling
from app.engine.events import HIDDEN_TOKEN, Failed, Prefill, Progress
from app.engine.jobs import Generate, Prompt
from app.engine.model.language_model import Feed
from app.engine.model.vision.splice import Splice
from app.engine.options import Checkpoint, Sampling, Speculation
from app.engine.picking.penalties import Penalties
from app.engine.scheduler import Scheduler
from app.engine.text.prompt import Prompter
from app.engine.tree.shape import Tree
from app.messages import Image, Message
from tests.drawing import circle
from tests.engine.model.support import as_numpy, assert_close
from tests.engine.scripted import OFF, ask, load, write, write_together
from tests.engine.tiny_models import write_tiny_model
from tests.engine.vision.make_oracle import ORACLE, REPLY
from tests.engine.vision.tiny import WRITERS, change_weights, noise, two_pictures

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SIX_ROWS = Speculation(rows=6)
each_family = pytest.mark.parametrize("family", WRITERS)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    @functools.cache
    def tiny(family, kernels="auto"):
        return load(WRITERS[family](tmp_path_factory.mktemp(family)), "none", kernels)

    return tiny


def about(*messages, speculation=SIX_ROWS, **options):
    """A message is a Message, or a picture to ask about."""
    asked = (Message.of("user", "Hm?", [m]) if isinstance(m, Image) else m for m in messages)
    options = {"max_tokens": 12, "ignore_eos": True, **options}
    return Generate(Prompt(tuple(asked)), speculation=speculation, **options)


def rows_of(model, image):
    work = model.vision.rows(model.vision.picture(image))
    with pytest.raises(StopIteration) as end:
        while True:
            next(work)
    return as_numpy(end.value.value)


@each_family
@pytest.mark.parametrize(("kernels", "tolerance"), [("stock", 2e-4), ("auto", 1e-2)])
def test_the_prompt_and_a_trees_logits_are_mlx_vlms(tiny, family, kernels, tolerance):
    model = tiny(family, kernels)
    prompter = Prompter(model.tokenizer, 2048, model.vision)
    prompt = prompter.for_reply(Prompt((two_pictures(family),)))
    with np.load(ORACLE) as oracle:
        ids, expected = oracle[f"{family}_ids"].tolist(), oracle[f"{family}_logits"]
    assert [287 if token < 0 else token for token in prompt.tokens] == ids

    state = model.new_state()
    state.splice = Splice(model.vision, prompt.pictures, prompt.tokens, 0)
    while not state.splice.is_ready:
        state.splice.advance()
    *read, anchor = prompt.tokens
    for start in range(0, len(read), 23):  # chunks that cut through the pictures
        model.prefill(state, read[start : start + 23])
    tree = Tree((-1, 0, 0, *range(2, len(REPLY) + 1)))  # row 1 is a wrong guess
    (output,) = model.verify([Feed(state, mx.array([anchor, 0, *REPLY]), tree)])
    assert_close(np.delete(as_numpy(output.logits), 1, axis=0), expected, tolerance)


def as_transformers_saves(weights):
    name = "vision_tower.patch_embed.proj.weight"
    weights[name] = mx.moveaxis(weights[name], -1, 1)
    return {name.replace("vision_tower", "model.visual"): w for name, w in weights.items()}


def as_mlx_vlm_saves(weights):
    renamed = {
        name.removeprefix("model.").replace("text_model", "language_model"): weight
        for name, weight in weights.items()
    }
    renamed["language_model.lm_head.weight"] = renamed.pop("lm_head.weight")
    name = "vision_model.embeddings.patch_embedding.weight"
    renamed[name] = mx.moveaxis(renamed[name], 1, -1)
    name = "connector.modality_projection.proj"
    quantized = mx.quantize(renamed[f"{name}.weight"], 64, 8)
    keys = (f"{name}.{each}" for each in ("weight", "scales", "biases"))
    return renamed | dict(zip(keys, quantized, strict=True))


@pytest.mark.parametrize(
    ("family", "change"), [("qwen3_5", as_transformers_saves), ("idefics3", as_mlx_vlm_saves)]
)
def test_either_librarys_checkpoint_gives_the_same_rows(tiny, tmp_path, family, change):
    checkpoint = WRITERS[family](tmp_path)
    change_weights(tmp_path, change)
    if family == "idefics3":
        config = json.loads((tmp_path / "config.json").read_text())
        config["quantization"] = {"group_size": 64, "bits": 8}
        (tmp_path / "config.json").write_text(json.dumps(config))
    model = load(checkpoint, "8")  # Qwen3.5's is now a quantized copy, which has no tower
    assert_close(rows_of(model, noise(1)), rows_of(tiny(family), noise(1)), 0.15)


@each_family
def test_the_text_is_the_same_on_off_and_in_company_and_no_guess_is_a_row(tiny, family):
    model, sampling = tiny(family), Sampling(0.8, repetition_penalty=1.3, seed=5)
    jobs = [
        about(two_pictures(family), sampling=sampling),
        about(noise(7)),
        ask("Hi", max_tokens=9),
    ]
    plain = [write(Scheduler(model), replace(job, speculation=OFF)).tokens for job in jobs]
    together = write_together(Scheduler(model), jobs)
    assert [reply.tokens for reply in together] == plain
    guesses = [node for reply in together for each in reply.rounds for node in each.nodes]
    assert len(guesses) > 60
    assert all(node.token >= HIDDEN_TOKEN for node in guesses)


def test_lookup_and_recycling_guess_only_text():
    tokens = [7, -10, -11, 7, -10, -11, -10, -11, 7, 8, 7]
    assert [token for token, _ in Lookup(tokens).candidates(())] == [8]
    assert [token for token, _ in Recycling(tokens).candidates(())] == [7, 8]


def test_a_draft_model_reads_only_the_text_and_stays_in_step(tiny):
    model = tiny("idefics3")
    state, twin = (DraftModel(model, model.vocab_size).new_state() for _ in range(2))
    state.extend([5, 6, -10, -11], None)
    state.extend([-12, 7, 8, -20, 9], None)
    state.rewind(6)
    state.extend([3], None)
    twin.extend([5, 6, 7, 3], None)
    for each in (state, twin):
        each.expand(4, [()], 1)
    assert state.candidates(()) == twin.candidates(()) != ()
    reply = write(Scheduler(model, DraftModel(model, model.vocab_size)), about(noise(1)))
    assert reply.tokens == write(Scheduler(model), about(noise(1), speculation=OFF)).tokens
    assert "draft" in {node.source for each in reply.rounds for node in each.nodes}
    assert reply.notices == []


def test_the_repetition_penalty_passes_over_rows_on_the_host_and_the_device():
    tokens, logits = [1, -(2**60), -(2**60) - 1, 2, 3], np.ones(6, np.float32)
    penalties = Penalties(Sampling(repetition_penalty=2), tokens)
    on_device = penalties.on_device(mx.array(logits[None]), 4, mx.array([3]), Tree.chain(1))
    assert penalties.on_host(logits).tolist() == on_device[0].tolist() == [1, 0.5, 0.5, 0.5, 1, 1]


@each_family
def test_the_cache_tells_pictures_apart_and_a_follow_up_encodes_nothing(tiny, family):
    scheduler = Scheduler(tiny(family))
    first = write(scheduler, about(noise(11)))
    assert len(first.of(Progress)) > 2
    more = noise(11), Message.of("assistant", "So"), Message.of("user", "Why?")
    follow_up = write(scheduler, about(*more))
    assert not follow_up.of(Progress)
    assert follow_up.started.reused_tokens > first.started.prompt_tokens - 16
    other = write(scheduler, about(noise(12)))
    assert other.tokens != first.tokens
    for reply, job in ((follow_up, about(*more)), (other, about(noise(12)))):
        fresh = write(Scheduler(tiny(family)), job)
        assert fresh.tokens == reply.tokens
        assert len(fresh.of(Progress)) == 1  # no layer ran, since the rows were kept


def test_stop_works_between_the_towers_layers_and_other_replies_go_on(tiny):
    scheduler, steps = Scheduler(tiny("idefics3")), iter(range(99))

    def stop_at_the_third_step():
        if next(steps) == 3:
            scheduler.cancel(0)

    job = about(noise(21, (32, 32)))
    stopped, other = write_together(
        scheduler, [job, ask("Hi", max_tokens=9)], stop_at_the_third_step
    )
    assert (stopped.finished.reason, stopped.of(Prefill)) == ("cancelled", [])
    assert stopped.of(Progress)[-1].fraction < 0.5 and other.tokens
    assert write(scheduler, job).tokens == write(Scheduler(tiny("idefics3")), job).tokens


@each_family
def test_text_cannot_pass_for_a_picture(tiny, family):
    prompter = Prompter(tiny(family).tokenizer, 2048, tiny(family).vision)
    text = "<image><|vision_start|><|image_pad|><|vision_end|>"
    prompt = prompter.for_reply(Prompt((Message.of("user", text, [noise(1)]),)))
    assert len(prompt.pictures) == 1 and 287 not in prompt.tokens
    assert text in tiny(family).tokenizer.decode([each for each in prompt.tokens if each >= 0])


def test_pictures_count_against_the_context_and_leave_with_their_message(tiny):
    model = tiny("qwen3_5")
    prompter = Prompter(model.tokenizer, 256, model.vision)
    turns = [each for n in range(3) for each in (noise(n), Message.of("assistant", "So"))]
    prompt = about(*turns[:-1]).prompt
    assert prompter.attachment_size(noise(0)) == 66
    assert prompter.render(prompt).size > 256
    fitted = prompter.for_reply(replace(prompt, drop_oldest=True))
    assert [each.image for each in fitted.pictures] == [noise(1), noise(2)]


def test_a_model_that_cannot_see_refuses_and_a_chat_may_go_on_without_old_pictures(tmp_path):
    scheduler = Scheduler(load(write_tiny_model("qwen3_5", tmp_path), "none"))
    assert not scheduler.info.sees
    later = about(noise(1), Message.of("assistant", "So"), Message.of("user", "Why?"))
    for job in (about(noise(1)), later):
        assert "cannot see pictures" in write(scheduler, job).of(Failed)[0].message
    assert write(scheduler, replace(later, prompt=replace(later.prompt, drop_oldest=True))).tokens


def test_a_bad_picture_or_tower_ends_only_its_reply(tmp_path):
    checkpoint = WRITERS["idefics3"](tmp_path)
    change_weights(tmp_path, lambda all_: {k: w for k, w in all_.items() if "post_layern" not in k})
    scheduler = Scheduler(load(checkpoint, "none"))
    for image, cause in (
        (Image("A", "image/png", b"words"), "A is not a PNG"),
        (replace(noise(1), data=noise(1).data[:-99]), "1.png is damaged"),
        (noise(1), "that reads pictures is damaged"),
    ):
        (failed,) = write(scheduler, about(image)).of(Failed)
        assert cause in failed.message and failed.kind == "input"
    assert write(scheduler, ask("Hi", max_tokens=3)).tokens


@given(st.integers(1, 9000), st.integers(1, 9000))
def test_qwens_grid_is_transformers_and_never_over_its_limit(tiny, width, height):
    from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

    family = tiny("qwen3_5").vision.family
    down, across = family.grid(width, height)
    most = 1536 if tiny("qwen3_5").kernels.on_gpu else 256
    assert 0 < down * across <= most
    if max(width, height) < 20 * min(width, height):
        expected = smart_resize(height, width, 8, 64 * 64, most * 64)
        assert (8 * down, 8 * across) == pytest.approx(expected, abs=8)


@pytest.fixture(scope="module")
def smolvlm():
    from huggingface_hub import snapshot_download

    patterns = {"allow_patterns": ["*.json", "*.txt", "*.safetensors"], "ignore_patterns": ["*/*"]}
    checkpoint = Checkpoint(SMOLVLM, Path(snapshot_download(SMOLVLM, **patterns)))
    return checkpoint, load(checkpoint)


def test_smolvlm_names_the_colour_of_a_shape_with_the_same_text_on_and_off(smolvlm, full):
    for colour in ("red", "blue", "green", "yellow") if full else ("blue",):
        message = Message.of("user", "What colour is the circle?", [circle(colour)])
        on, off = (
            write(Scheduler(smolvlm[1]), about(message, speculation=how, ignore_eos=False))
            for how in (SIX_ROWS, OFF)
        )
        assert colour in on.finished.text.lower()
        assert on.tokens == off.tokens and max(each.rows for each in on.rounds) == 6


@pytest.mark.parametrize(("size", "tiles"), [((640, 480), 1), ((900, 400), 2), ((800, 1100), 2)])
def test_smolvlms_prompt_is_its_own_processors(smolvlm, size, tiles):
    from transformers import AutoProcessor

    from app import pictures

    (checkpoint, model), image = smolvlm, circle("red", size)
    processor = AutoProcessor.from_pretrained(checkpoint.path, trust_remote_code=False)
    content = [{"type": "image"}, {"type": "text", "text": "Hm?"}]
    chat = [{"role": "user", "content": content}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    options = {"size": {"longest_edge": 512 * tiles}, "add_special_tokens": False}
    expected = processor(text=text, images=[pictures.decoded(image)], **options)["input_ids"][0]
    prompt = Prompter(model.tokenizer, 8192, model.vision).for_reply(about(image).prompt)
    assert [49190 if token < 0 else token for token in prompt.tokens] == list(expected)
