"""Decoding speed on the prompts of `kflash-chat bench`, against ourselves and against llama.cpp.

python -m benchmarks.speed [--parts greedy,sampled,fixed,useless,llama,used,typed,long]

The contenders write each reply side by side, a few tokens at a turn, because a shared machine's
speed drifts from second to second. Every reply starts with no cached prefix and no text seen, and
each contender's budget starts from a warm-up on other text.
"""

import argparse
import copy
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import cycle
from statistics import geometric_mean, mean
from time import perf_counter
from typing import TypeVar
from unittest.mock import patch

from app import paths
from app.bench.prompts import shipped_prompts
from app.engine.budget.budget import Budget
from app.engine.chip import chip_name
from app.engine.drafters import draft_model
from app.engine.drafters.draft_model import DraftModel, DraftModelState
from app.engine.drafters.memory import Memory
from app.engine.drafters.protocol import Candidates, TokenPath
from app.engine.events import Event, Finished, Round, Started
from app.engine.generation import Request
from app.engine.jobs import Generate, Prompt
from app.engine.kernels import choose_kernels
from app.engine.model.loading import load_model
from app.engine.options import Checkpoint, Sampling, Speculation
from app.engine.picking.grammar import Masks
from app.engine.scheduler import Scheduler
from app.messages import Message
from app.models.resolve import find_model
from benchmarks.speed_prompts import TYPED, UNRELATED

E = TypeVar("E", bound=Event)
# Takes a prompt and a length. Yields the tokens written so far: 0 once the prompt is read.
Writer = Callable[[str, int], Iterator[int]]

OFF, ON = Speculation(enabled=False), Speculation()
WARM_UP = "Describe how a bicycle pump works, then write a Python class that models one."
TOKENS_A_TURN = 8
USE_TOKENS = 10_000
PARTS = "greedy,sampled,fixed,useless,llama,used,typed,long"


class UselessState(DraftModelState):
    """Takes the draft model's time, and is as sure as it is, of the wrong tokens."""

    def candidates(self, path: TokenPath) -> Candidates:
        return [((token + 1000) % self._vocab_size, q) for token, q in super().candidates(path)]


class UselessDrafter(DraftModel):
    def new_state(self) -> UselessState:
        return UselessState(self.model, self.vocab_size)


@dataclass
class Contender:
    scheduler: Scheduler
    speculation: Speculation
    sampling: Sampling = field(default_factory=Sampling)
    events: list[Event] = field(default_factory=list)  # of the latest reply
    chat: tuple[Message, ...] = ()  # comes before each prompt, and stays cached
    memory: Memory = field(default_factory=Memory)  # each reply starts from a copy
    schema: str | None = None

    def write(self, text: str, tokens: int) -> Iterator[int]:
        self.scheduler.cancel_all()  # a typed reply may still owe its end token
        if not self.chat:
            self.scheduler.forget_text()
            self.scheduler.memory = copy.deepcopy(self.memory)
        self.events = []
        prompt = Prompt((*self.chat, Message.of("user", text)))
        job = Generate(prompt, self.sampling, self.speculation, tokens, schema=self.schema)
        job = replace(job, ignore_eos=not self.schema)
        self.scheduler.start(Request(0, job, self.events.append))
        (reply,) = self.scheduler.replies
        while reply.unread:
            self.scheduler.read()
        yield 0
        while self.scheduler.replies:
            self.scheduler.step()
            yield len(reply.tokens) - reply.prompt.size

    def warmed(self) -> "Contender":
        list(self.write(WARM_UP, 160 if self.speculation.enabled else 4))
        return self


def of(kind: type[E], events: list[Event]) -> list[E]:
    return [event for event in events if isinstance(event, kind)]


def our_contenders(base: Scheduler, draft: DraftModel, parts: list[str]) -> dict[str, Contender]:
    def fresh(speculation: Speculation, temperature: float = 0.0) -> Contender:
        return Contender(base.scratch(Budget()), speculation, Sampling(temperature, seed=0))

    ours = {"off": fresh(OFF), "tree": fresh(ON)}
    if "greedy" in parts:
        ours["chain"] = fresh(Speculation(shape="chain"))
        ours["lookup only"] = Contender(Scheduler(base.model), ON)
    if "sampled" in parts:
        ours |= {"off at 0.7": fresh(OFF, 0.7), "tree at 0.7": fresh(ON, 0.7)}
    if "fixed" in parts:
        ours |= {f"{rows} rows": fresh(Speculation(rows=rows)) for rows in (4, 6, 8)}
    if "useless" in parts:
        useless = UselessDrafter(draft.model, draft.vocab_size)
        ours["useless drafter"] = Contender(Scheduler(base.model, useless), ON)
    if "used" in parts:
        ours["tree, after use"] = replace(fresh(ON), memory=memory_after_use(base))
    return {name: contender.warmed() for name, contender in ours.items()}


def memory_after_use(base: Scheduler) -> Memory:
    """What recycling keeps from 10,000 tokens of sampled chat about other things."""
    scheduler, written = base.scratch(Budget()), 0
    for seed, text in enumerate(cycle(UNRELATED)):
        events: list[Event] = []
        prompt, length = Prompt((Message.of("user", text),)), min(300, USE_TOKENS - written)
        job = Generate(prompt, Sampling(0.7, seed=seed), ON, length)
        scheduler.run([Request(0, job, events.append)])
        written += len(of(Finished, events)[0].token_ids)
        if written >= USE_TOKENS:
            break
    return scheduler.memory


def llama_writers(base: Scheduler, target: Checkpoint, drafter: Checkpoint) -> dict[str, Writer]:
    from benchmarks import llama_peer
    from benchmarks.llama_peer import Llama, by_draft_model, by_lookup

    def tokens_of(text: str) -> list[int]:
        return base.prompter.render(Prompt((Message.of("user", text),))).tokens

    def writer(propose: llama_peer.Propose | None) -> Writer:
        llama = Llama(target, "Q4_0")
        list(llama.decode(tokens_of("Hello"), 8, propose))
        return lambda text, count: llama.decode(tokens_of(text), count, propose)

    print(llama_peer.system_info())
    llama, text, speeds = Llama(target, "Q4_0"), long_text(base, 512), []
    for _ in range(3):
        began = perf_counter()
        list(Contender(base.scratch(), OFF).write(text, 1))
        ours = len(tokens_of(text)) / (perf_counter() - began)
        speeds.append((ours, llama.prefill_tok_s(tokens_of(text))))
    ours, theirs = map(mean, zip(*speeds, strict=True))
    print(f"prefill of 512 tokens: {ours:.0f} tok/s, llama.cpp {theirs:.0f}: {ours / theirs:.2f}x")
    return {
        "llama.cpp": writer(None),
        "llama.cpp draft 3": writer(by_draft_model(Llama(drafter, "Q8_0"), 3, 0)),
        "llama.cpp draft 7, p 0.6": writer(by_draft_model(Llama(drafter, "Q8_0"), 7, 0.6)),
        "llama.cpp lookup 3": writer(by_lookup(3)),
    }


def long_text(base: Scheduler, tokens: int) -> str:
    """Our own manual, which is prose with some code and tables."""
    pages = sorted((paths.asset("").parent / "docs").glob("*.md"))
    ids = base.model.tokenizer.encode("\n".join(page.read_text() for page in pages), verbose=False)
    return str(base.model.tokenizer.decode(ids[:tokens]))


def side_by_side(writers: dict[str, Writer], text: str, tokens: int) -> dict[str, float]:
    """Each one's tokens a second, the prompt's time left out."""
    replies = {name: write(text, tokens) for name, write in writers.items()}
    written = {name: next(reply) for name, reply in replies.items()}
    seconds = dict.fromkeys(replies, 0.0)
    for goal in [*range(TOKENS_A_TURN, tokens, TOKENS_A_TURN), tokens]:
        replies = dict(reversed(replies.items()))
        for name, reply in replies.items():
            began = perf_counter()
            while written[name] < goal:
                written[name] = next(reply)
            seconds[name] += perf_counter() - began
    return {name: tokens / spent for name, spent in seconds.items()}


def race(ours: dict[str, Contender], theirs: dict[str, Writer], tokens: int) -> None:
    prompts = shipped_prompts()
    writers: dict[str, Writer] = {name: each.write for name, each in ours.items()}
    speeds: dict[str, list[float]] = {name: [] for name in writers | theirs}
    rounds: dict[str, list[Round]] = {name: [] for name in ours}
    for prompt in prompts:
        for name, speed in side_by_side(writers | theirs, prompt.text, tokens).items():
            speeds[name].append(speed)
        for name, each in ours.items():
            rounds[name] += of(Round, each.events)
    kinds = [prompt.name.partition("-")[0] for prompt in prompts]
    columns = ["tok/s", "vs off", "worst", *dict.fromkeys(kinds)]
    print(" " * 26 + "".join(f"{column:>9}" for column in columns))
    for name, own in speeds.items():
        off = speeds["off at 0.7" if name.endswith("0.7") else "off"]
        gains = [speed / plain for speed, plain in zip(own, off, strict=True)]
        by_kind = [
            geometric_mean(gain for gain, its in zip(gains, kinds, strict=True) if its == kind)
            for kind in columns[3:]
        ]
        figures = [geometric_mean(own), geometric_mean(gains), min(gains), *by_kind]
        print(f"{name:<26}" + "".join(f"{figure:9.2f}" for figure in figures))
    print_rounds(rounds)


def print_rounds(rounds: dict[str, list[Round]]) -> None:
    print(f"{'a round':<26}   tokens expected     rows draft ms   verify   commit")
    for name, own in rounds.items():
        rows = [
            (len(r.tokens), r.expected, r.rows, r.draft_ms, r.verify_ms, r.commit_ms) for r in own
        ]
        print(f"{name:<26}" + "".join(f"{mean(column):9.2f}" for column in zip(*rows, strict=True)))


def long_context(base: Scheduler, tokens: int) -> None:
    """Each contender reads the chat once; every prompt after that is a follow-up."""
    chat = (Message.of("user", long_text(base, 4096)), Message.of("assistant", "I have read it."))
    off, on = (Contender(base.scratch(Budget()), how, chat=chat).warmed() for how in (OFF, ON))
    first = of(Finished, on.events)[0].stats
    print(f"reading {first.prompt_tokens} tokens: {first.ttft_ms / 1000:.1f} s")
    for prompt in shipped_prompts()[::2]:
        speeds = side_by_side({"off": off.write, "on": on.write}, prompt.text, tokens)
        started = of(Started, on.events)[0]
        print(
            f"{prompt.name:<18} read {started.prompt_tokens - started.reused_tokens:3} new tokens; "
            f"off {speeds['off']:.1f} tok/s, on {speeds['on'] / speeds['off']:.2f}x"
        )


def typed_output(base: Scheduler) -> None:
    """Whole replies under a schema. An untimed one first finds their length."""
    off, on = (Contender(base.scratch(Budget()), how).warmed() for how in (OFF, ON))
    gains, spent = [], Counter[str]()

    def timed(method: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: object) -> object:
            began = perf_counter()
            result = method(*arguments)
            spent["masks"] += 1000 * (perf_counter() - began)
            return result

        return call

    for name, (text, schema) in TYPED.items():
        off.schema = on.schema = json.dumps(schema)
        *_, tokens = off.write(text, 256)
        speeds = side_by_side({"off": off.write, "on": on.write}, text, tokens)
        gains.append(speeds["on"] / speeds["off"])
        print(f"{name:<18} {tokens:3} tokens; off {speeds['off']:.1f} tok/s, on {gains[-1]:.2f}x")
        methods = {each: timed(getattr(Masks, each)) for each in ("after", "candidates", "take")}
        with patch.multiple(Masks, **methods):
            list(on.write(text, 256))
        spent["rounds"] += sum(r.draft_ms + r.verify_ms + r.commit_ms for r in of(Round, on.events))
    share = spent["masks"] / spent["rounds"]
    print(f"typed output: {geometric_mean(gains):.2f}x; masks take {share:.1%} of a round")


def waiting_prompt(base: Scheduler) -> None:
    """A short request arrives just after one with a prompt of 4,000 tokens."""
    scheduler, ended = base.scratch(Budget()), {}

    def post(event: Event) -> None:
        if isinstance(event, Finished):
            ended[event.job] = perf_counter() - began

    began = perf_counter()
    for job, text in enumerate((long_text(base, 4000), "Name three rivers.")):
        prompt = Prompt((Message.of("user", text),))
        scheduler.start(Request(job, Generate(prompt, max_tokens=32, ignore_eos=True), post))
        scheduler.step()
    scheduler.run([])
    print(f"a short request beside a long prompt: {ended[1]:.1f} s against {ended[0]:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--drafter", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--parts", type=lambda text: text.split(","), default=PARTS.split(","))
    parser.add_argument("--tokens", type=int, default=64)
    options = parser.parse_args()
    target, drafter = find_model(options.model), find_model(options.drafter)
    kernels = choose_kernels("auto")
    model = load_model(target, "4", kernels, lambda *_: None)
    draft = draft_model.load(drafter, model, "4", lambda *_: None)
    base = Scheduler(model, draft)
    print(f"{target.name} at 4 bits with {drafter.name}; {chip_name()}, {kernels.name}")
    ours = our_contenders(base, draft, options.parts)
    if set(options.parts) - {"typed", "long"}:
        theirs = llama_writers(base, target, drafter) if "llama" in options.parts else {}
        race(ours, theirs, options.tokens)
    if "typed" in options.parts:
        typed_output(base)
    if "long" in options.parts:
        waiting_prompt(base)
        long_context(base, options.tokens)


if __name__ == "__main__":
    main()
