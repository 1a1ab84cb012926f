"""`kflash-chat bench`: KFlash on against off, on this machine."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from app.bench import plan as plans
from app.bench.prompts import read_prompts, shipped_prompts
from app.bench.results import Comparison
from app.bench.table import print_comparison
from app.bench.task import comparison_task
from app.chats.attachments.decoding import decode_text
from app.cli.engine import loaded_engine, wait_for
from app.cli.engine_flags import EngineFlags, with_engine_flags
from app.cli.status import Status
from app.engine.events import Done
from app.engine.jobs import Prompt
from app.engine.options import MAX_BATCH, Sampling
from app.errors import UserError
from app.invocation import command_line
from app.messages import Message
from app.models.defaults import model_defaults

_BATCH_SAMPLING = Sampling(temperature=0.7)  # greedy replies would make the two rules one


@with_engine_flags
def command(
    flags: EngineFlags,
    prompts: Annotated[
        Path | None,
        typer.Option(help="Your own prompts: one a line, under `=== name` lines, or JSON."),
    ] = None,
    repeats: Annotated[
        int, typer.Option(min=1, max=100, help="How often each run is timed.")
    ] = plans.DEFAULT_REPEATS,
    concurrent: Annotated[
        int,
        typer.Option(
            min=1,
            max=MAX_BATCH,
            help="Time this many replies at once against the same in turn; --temp defaults to 0.7.",
        ),
    ] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Time KFlash off, as a chain and as a tree, and check that the text is the same.

    Every reply is --max-tokens long (64 by default), whether or not the model would stop.
    """
    if flags.kflash == "off":
        raise typer.BadParameter("bench always runs KFlash both on and off; leave --kflash out.")
    status = Status()
    texts = read_prompts(prompts, decode_text, status.notice) if prompts else shipped_prompts()
    system = (Message.of("system", flags.system_prompt),) if flags.system_prompt else ()
    batched = concurrent > 1
    modes = (plans.batch_modes if batched else plans.shape_modes)(flags.speculation())
    sampling = flags.sampling(_BATCH_SAMPLING if batched else None)
    with loaded_engine(flags, status) as engine:
        thinking = model_defaults(engine.spec.target).thinking
        named = [
            (name, Prompt((*system, Message.of("user", text)), thinking)) for name, text in texts
        ]
        tokens = flags.max_tokens or plans.DEFAULT_TOKENS
        plan = plans.Plan(plans.group(named, concurrent), modes, sampling, tokens, repeats)
        done = wait_for(engine.worker, comparison_task(plan), status)
    assert isinstance(done, Done) and isinstance(done.result, Comparison)
    for notice in done.result.notices:
        status.notice(notice)
    comparison = replace(done.result, notices=tuple(status.notices))
    if as_json:
        print(json.dumps(comparison.as_json()))
    else:
        print_comparison(comparison)
    if comparison.agreement.verdict == "fault":
        raise UserError(
            "KFlash on and off disagree by more than rounding explains. "
            f"Try --kernels stock, and report it with the output of: {command_line('doctor')}"
        )
