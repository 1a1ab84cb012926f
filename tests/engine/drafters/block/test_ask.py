"""From the command line: a drafter, good or bad, never changes the reply."""

import json

import mlx.core as mx
import pytest

from app.cli.main import run
from app.engine.events import Notice, Round
from app.engine.generation import Request
from app.engine.jobs import Generate, Prompt
from app.engine.options import Speculation
from app.engine.scheduler import Scheduler
from app.messages import Message
from tests.engine.drafters.block import oracle
from tests.engine.drafters.block.targets import spell

PROMPT = spell(range(20, 45))


@pytest.fixture
def ask(capsys, target_folder):
    def ask(*flags, family="qwen3", bits="none"):
        model = ["--model", str(target_folder(family).path), "--bits", bits]
        common = ["--json", "--max-tokens", "16", "--ignore-eos"]
        assert run(["ask", PROMPT, *model, *common, *map(str, flags)]) == 0
        return json.loads(capsys.readouterr().out)

    return ask


def about_drafter(reply):
    return [notice for notice in reply["notices"] if "drafter" in notice]


@pytest.mark.parametrize(
    ("name", "family", "bits", "sampling"),
    [(name, "qwen3", "4", []) for name in oracle.ONE_OF_EACH]
    + [("dflash", "qwen3_5", "none", ["--temp", 1])],
)
def test_each_drafter_gives_the_tokens_of_kflash_off(ask, name, family, bits, sampling):
    same, flags = {"family": family, "bits": bits}, [*sampling, "--seed", 1]
    reply = ask("--drafter", oracle.FOLDER / name, "--rows", 16, *flags, **same)
    assert reply["token_ids"] == ask("--kflash", "off", *flags, **same)["token_ids"]
    assert (reply["drafter"], reply["kflash"]) == (name, True)
    assert all("almost never accepted" in notice for notice in about_drafter(reply))


def truncated(folder):
    file = oracle.altered("dflash", folder) / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-999])


def nan_when(token):
    def poison(weights):
        weights["embed_tokens.weight"][token] = float("nan")

    return lambda folder: oracle.altered("dspark", folder, tensors=poison)


@pytest.mark.parametrize(
    ("make", "told"),
    [
        (lambda folder: None, "without the drafter"),
        (truncated, "without the drafter"),
        (lambda f: oracle.altered("dspark", f, {"markov_head_type": "rnn"}), "markov_head_type"),
        (lambda f: oracle.altered("dflash", f, {"num_target_layers": 9}), "9 layers, not 6"),
        (nan_when(181), "NaN"),  # the mask token, so at once
        (nan_when(mx.arange(1, 181)), "NaN"),  # not until the reply's first round
        (lambda f: oracle.altered("dflash2", f, {"selector_top_k": 2}), "almost never accepted"),
    ],
    ids=["missing", "damaged", "unknown", "misfit", "nan", "nan-later", "never-accepted"],
)
def test_a_bad_drafter_costs_only_speed_and_the_user_is_told(ask, tmp_path, make, told):
    make(tmp_path / "drafter")
    reply = ask("--drafter", tmp_path / "drafter")
    (notice,) = about_drafter(reply)
    assert told in notice
    assert reply["kflash"]
    assert reply["token_ids"] == ask("--kflash", "off")["token_ids"]


@pytest.mark.parametrize("name", oracle.ONE_OF_EACH)
def test_rounds_name_the_drafter_beside_the_other_sources(load_target, name):
    target, events = load_target("qwen3"), []
    prompt = Prompt((Message.of("user", f"{PROMPT} {PROMPT}"),))
    job = Generate(prompt, speculation=Speculation(rows=32), max_tokens=4)
    Scheduler(target, oracle.load(name, target, "auto")).run([Request(1, job, events.append)])
    nodes = [node for event in events if isinstance(event, Round) for node in event.nodes]
    sources = {node.source for node in nodes} - {"recycling"}
    assert sources == {"anchor", "lookup", name}
    assert not any(isinstance(event, Notice) for event in events)
