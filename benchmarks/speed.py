"""Decoding speed on the prompts of `kflash-chat bench`, against ourselves and against llama.cpp.

python -m benchmarks.speed [--parts greedy,sampled,fixed,useless,llama,long,busy] [--tokens 96]

The contenders take turns on each prompt. Every reply starts with no cached prefix and no text
seen, and each contender's budget starts from a warm-up on other text.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import geometric_mean, mean
from typing import TypeVar

from app import paths
from app.bench.prompts import shipped_prompts
from app.engine.budget.budget import Budget
from app.engine.chip import chip_name
from app.engine.decoder import Decoder
from app.engine.drafters.draft_model import DraftModel, DraftModelState
from app.engine.drafters.protocol import Candidates, TokenPath
from app.engine.events import Event, Finished, Round, Started
from app.engine.jobs import Generate, Prompt, Turn
from app.engine.kernels import choose_kernels
from app.engine.options import Checkpoint, Sampling, Speculation
from app.engine.reply import Request
from app.engine.target.loading import load_model
from app.models.resolve import find_model

E = TypeVar("E", bound=Event)

OFF, ON = Speculation(enabled=False), Speculation()
WARM_UP = "Describe how a bicycle pump works, then write a Python class that models one."
PARTS = "greedy,sampled,fixed,useless,llama,long,busy"


class UselessState(DraftModelState):
    """Takes the draft model's time, and is as sure as it is, of the wrong tokens."""

    def candidates(self, path: TokenPath) -> Candidates:
        return [((token + 1000) % self._vocab_size, q) for token, q in super().candidates(path)]


class UselessDrafter(DraftModel):
    def new_state(self) -> UselessState:
        return UselessState(self.model, self.vocab_size)


@dataclass
class Contender:
    decoder: Decoder
    speculation: Speculation
    sampling: Sampling = field(default_factory=Sampling)
    rounds: list[Round] = field(default_factory=list)

    def write(
        self, turns: tuple[Turn, ...], tokens: int, between: Callable[[], None] = lambda: None
    ) -> list[Event]:
        events: list[Event] = []
        job = Generate(Prompt(turns), self.sampling, self.speculation, tokens, ignore_eos=True)
        self.decoder.run([Request(0, job, events.append)], between)
        return events

    def tok_s(self, text: str, tokens: int) -> float:
        events = self.write((Turn("user", text),), tokens)
        self.decoder.forget_text()
        self.rounds += of(Round, events)
        return of(Finished, events)[0].stats.decode_tok_s

    def warmed(self) -> "Contender":
        self.tok_s(WARM_UP, 160 if self.speculation.enabled else 4)
        self.rounds.clear()
        return self


def of(kind: type[E], events: list[Event]) -> list[E]:
    return [event for event in events if isinstance(event, kind)]


def our_contenders(base: Decoder, draft: DraftModel, parts: list[str]) -> dict[str, Contender]:
    def fresh(speculation: Speculation, temperature: float = 0.0) -> Contender:
        return Contender(base.scratch(Budget()), speculation, Sampling(temperature, seed=0))

    ours = {"off": fresh(OFF), "tree": fresh(ON)}
    if "greedy" in parts:
        ours["chain"] = fresh(Speculation(shape="chain"))
        ours["lookup only"] = Contender(Decoder(base.model), ON)
    if "sampled" in parts:
        ours |= {"off at 0.7": fresh(OFF, 0.7), "tree at 0.7": fresh(ON, 0.7)}
    if "fixed" in parts:
        ours |= {f"{rows} rows": fresh(Speculation(rows=rows)) for rows in (4, 6, 8, 12)}
    if "useless" in parts:
        useless = UselessDrafter(draft.model, draft.vocab_size)
        ours["useless drafter"] = Contender(Decoder(base.model, useless), ON)
    return {name: contender.warmed() for name, contender in ours.items()}


def llama_contenders(
    base: Decoder, target: Checkpoint, drafter: Checkpoint
) -> dict[str, Callable[[str, int], float]]:
    from benchmarks import llama_peer

    print(llama_peer.system_info())
    llama, small = llama_peer.Llama(target, "Q4_0"), llama_peer.Llama(drafter, "Q8_0")

    def tokens_of(text: str) -> list[int]:
        return base.prompter.render(Prompt((Turn("user", text),))).tokens

    def contender(propose: llama_peer.Propose | None) -> Callable[[str, int], float]:
        return lambda text, count: llama.decode(tokens_of(text), count, propose)[1]

    sample, _ = llama.decode(tokens_of(WARM_UP), 16)
    print("llama.cpp writes:", repr(base.model.tokenizer.decode(sample)))
    text = long_text(base, 512)
    speeds: list[tuple[float, float]] = []
    for _ in range(3):
        events = Contender(base.scratch(), OFF).write((Turn("user", text),), 1)
        stats = of(Finished, events)[0].stats
        ours = 1000 * stats.prompt_tokens / stats.ttft_ms
        speeds.append((ours, llama.prefill_tok_s(tokens_of(text))))
    ours, theirs = map(mean, zip(*speeds, strict=True))
    print(f"prefill of 512 tokens: {ours:.0f} tok/s, llama.cpp {theirs:.0f}: {ours / theirs:.2f}x")
    return {
        "llama.cpp": contender(None),
        "llama.cpp draft 3": contender(llama_peer.by_draft_model(small, 3, 0)),
        "llama.cpp draft 7, p 0.6": contender(llama_peer.by_draft_model(small, 7, 0.6)),
        "llama.cpp lookup 3": contender(llama_peer.by_lookup(3)),
    }


def long_text(base: Decoder, tokens: int) -> str:
    """Our own manual, which is prose with some code and tables."""
    pages = sorted((paths.asset("").parent / "docs").glob("*.md"))
    ids = base.model.tokenizer.encode("\n".join(page.read_text() for page in pages), verbose=False)
    return str(base.model.tokenizer.decode(ids[:tokens]))


def race(contenders: dict[str, Callable[[str, int], float]], tokens: int) -> None:
    prompts = shipped_prompts()
    speeds: dict[str, list[float]] = {name: [] for name in contenders}
    for index, prompt in enumerate(prompts):
        for name in reversed(contenders) if index % 2 else contenders:
            speeds[name].append(contenders[name](prompt.text, tokens))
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


def print_rounds(ours: dict[str, Contender]) -> None:
    print(f"{'a round':<26}   tokens expected     rows draft ms   verify   commit")
    for name, contender in ours.items():
        rows = [
            (len(r.tokens), r.expected, r.rows, r.draft_ms, r.verify_ms, r.commit_ms)
            for r in contender.rounds
        ]
        print(f"{name:<26}" + "".join(f"{mean(column):9.2f}" for column in zip(*rows, strict=True)))


def long_context(tree: Contender, tokens: int) -> None:
    """The chat is read once; each reply after that reuses it, which also shows the reuse."""
    chat = (Turn("user", long_text(tree.decoder, 4096)), Turn("assistant", "I have read it."))
    first = of(Finished, tree.write((*chat, Turn("user", WARM_UP)), tokens))[0].stats
    print(f"reading {first.prompt_tokens} tokens: {first.ttft_ms / 1000:.1f} s")
    for prompt in shipped_prompts()[::2]:
        turns = (*chat, Turn("user", prompt.text))
        events = replace(tree, speculation=OFF).write(turns, tokens)
        off, started = of(Finished, events)[0].stats, of(Started, events)[0]
        on = of(Finished, tree.write(turns, tokens))[0].stats
        print(
            f"{prompt.name:<18} read {started.prompt_tokens - started.reused_tokens:3} new tokens "
            f"in {off.ttft_ms:4.0f} ms; off {off.decode_tok_s:.1f} tok/s, "
            f"on {on.decode_tok_s / off.decode_tok_s:.2f}x"
        )
    tree.decoder.forget_text()


def busy_spell(tree: Contender) -> None:
    """A busy process runs for rounds 100 to 199 of one reply."""
    busy: list[subprocess.Popen[bytes]] = []

    def between() -> None:
        rounds = tree.decoder.replies[0].rounds
        if rounds == 100:
            busy.append(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
        elif rounds == 200:
            busy[0].kill()
        elif rounds == 350:
            tree.decoder.cancel_all()

    story = (Turn("user", "Write a very long story about a journey across a desert."),)
    try:
        rounds = of(Round, tree.write(story, 4000, between))
    finally:
        for process in busy:
            process.kill()
            process.wait()
    for start in range(0, 350, 50):
        part = rounds[start : start + 50]
        speed = 1000 * sum(len(r.tokens) for r in part) / sum(r.total_ms for r in part)
        print(
            f"rounds {start:3}+ {'busy' if 100 <= start < 200 else 'idle'}: {speed:5.1f} tok/s, "
            f"{mean(r.rows for r in part):4.1f} rows, plain {mean(r.plain_ms for r in part):.0f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--drafter", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--parts", type=lambda text: text.split(","), default=PARTS.split(","))
    parser.add_argument("--tokens", type=int, default=96)
    options = parser.parse_args()
    target, drafter = find_model(options.model), find_model(options.drafter)
    kernels = choose_kernels("auto")
    model = load_model(target, "4", kernels, lambda *_: None)
    draft = DraftModel(load_model(drafter, "auto", kernels, lambda *_: None), model.vocab_size)
    base = Decoder(model, draft)
    print(f"{target.name} at 4 bits with {drafter.name}; {chip_name()}, {kernels.name}")
    ours = our_contenders(base, draft, options.parts)
    if set(options.parts) - {"long", "busy"}:
        theirs = llama_contenders(base, target, drafter) if "llama" in options.parts else {}
        race({name: each.tok_s for name, each in ours.items()} | theirs, options.tokens)
        print_rounds(ours)
    if "long" in options.parts:
        long_context(ours["tree"], options.tokens)
    if "busy" in options.parts:
        busy_spell(ours["tree"])


if __name__ == "__main__":
    main()
