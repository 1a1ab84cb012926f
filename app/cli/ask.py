"""`kflash-chat ask`: one reply on stdout. It saves no chat."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from app import wording
from app.chats.limits import MESSAGE_CHARS, check_message
from app.cli.engine import loaded_engine, wait_for
from app.cli.engine_flags import EngineFlags, with_engine_flags
from app.cli.status import Status
from app.engine.events import Event, Finished, ModelInfo, Round, Started
from app.engine.jobs import Prompt
from app.engine.text.splitting import THINK
from app.errors import UserError
from app.messages import Message
from app.models.defaults import model_defaults


@with_engine_flags
def command(
    prompt: Annotated[str, typer.Argument(help="The message, or - to read it from stdin.")],
    flags: EngineFlags,
    attach: Annotated[
        list[Path] | None,
        typer.Option(help="A document, picture, text or code; may be repeated."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the reply and its figures as one object.")
    ] = False,
) -> None:
    """Print one reply."""
    messages = [Message.of("system", flags.system_prompt)] if flags.system_prompt else []
    status = Status()
    messages.append(_message(prompt, attach or [], status))
    attached = messages[-1].attachments
    pieces: list[str] = []

    def show(event: Event) -> None:
        for excerpt in event.excerpts if isinstance(event, Started) else ():
            status.notice(wording.only_part(attached[excerpt.attachment].name, excerpt))
        if isinstance(event, Round):
            pieces.append(event.text)
        elif isinstance(event, Started) and event.in_reasoning:
            pieces.append(THINK.opener)
        else:
            return
        if not as_json:
            status.clear()
            print(pieces[-1], end="", flush=True)

    with loaded_engine(flags, status) as engine:
        thinking = model_defaults(engine.spec.target).thinking
        job = flags.generate(Prompt(tuple(messages), thinking))
        finished = wait_for(engine.worker, job, status, show)
    assert isinstance(finished, Finished)
    if not as_json:
        print(flush=True)
    if note := wording.not_speculating(finished.stats):
        status.notice(f"{note}.")
    if as_json:
        print(json.dumps(_summary("".join(pieces), finished, engine.info, status.notices)))


def _message(prompt: str, files: list[Path], status: Status) -> Message:
    from app.chats.attachments import read_attachment

    text = _read_stdin(status) if prompt == "-" else prompt
    if not text.strip() and not files:
        raise UserError("The prompt is empty. Give a message, or - to read one from stdin.")
    check_message(text, len(files))
    attachments, refusals = [], []
    for path in files:
        try:
            attachments.append(read_attachment(path))
        except UserError as refusal:
            refusals.append(str(refusal))
    if refusals:
        raise UserError(" ".join(refusals))
    for attachment in attachments:
        for notice in attachment.notices:
            status.notice(f"{attachment.name}: {notice}")
    return Message.of("user", text, attachments)


def _read_stdin(status: Status) -> str:
    from app.chats.attachments.decoding import decode_text

    # Enough to pass the limit in any encoding, so that an endless pipe is refused.
    decoded = decode_text(sys.stdin.buffer.read(8 * MESSAGE_CHARS))
    if decoded is None:
        raise UserError("The input is not text. To ask about a document, use --attach.")
    for notice in decoded.notices:
        status.notice(notice)
    return decoded.text


def _summary(text: str, reply: Finished, model: ModelInfo, notices: list[str]) -> dict[str, Any]:
    stats = reply.stats
    return {
        "text": text,
        "token_ids": reply.token_ids,
        "prompt_tokens": stats.prompt_tokens,
        "finish_reason": reply.reason,
        "rounds": stats.rounds,
        "tokens_per_round": round(stats.tokens_per_round, 3),
        "ms_per_round": round(stats.ms_per_round, 3),
        "decode_tok_s": round(stats.decode_tok_s, 3),
        "ttft_ms": round(stats.ttft_ms, 1),
        "total_ms": round(stats.total_ms, 1),
        "kflash": stats.kflash,
        "speed_up": round(stats.speed_up, 3),
        "plain_reason": stats.plain_reason,
        "drafter": model.drafter,
        "kernels": model.kernels,
        "excerpts": [asdict(excerpt) for excerpt in stats.excerpts],
        "notices": notices,
    }
