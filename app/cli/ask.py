"""`kflash-chat ask`: one reply on stdout. It saves no chat."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from app import wording
from app.assistant.config import parse_servers
from app.assistant.servers import Servers, ServerTool, tools_of
from app.assistant.turn import Asking, Calling, Generating, Turn, arguments_of, results_by_place
from app.chats.limits import MESSAGE_CHARS, check_message
from app.cli.engine import loaded_engine, wait_for
from app.cli.engine_flags import EngineFlags, with_engine_flags
from app.cli.status import Status
from app.engine.events import Event, Finished, ModelInfo, ReplyStats, Round, Started
from app.engine.figures import Totals
from app.engine.jobs import Prompt
from app.engine.picking.schema import check_schema
from app.engine.text.splitting import THINK
from app.engine.worker import Worker
from app.errors import UserError
from app.messages import Image, Message, Part, Reasoning, Text, ToolCall, ToolResult, as_written
from app.models.defaults import model_defaults
from app.models.pairing import model_that_sees

T = TypeVar("T")

LARGEST_JSON_FILE = 4 * 2**20


@with_engine_flags
def command(
    prompt: Annotated[str, typer.Argument(help="The message, or - to read it from stdin.")],
    flags: EngineFlags,
    attach: Annotated[
        list[Path] | None,
        typer.Option(help="A document, picture, text or code; may be repeated."),
    ] = None,
    json_schema: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The reply follows this JSON schema.")
    ] = None,
    mcp: Annotated[
        Path | None, typer.Option(metavar="FILE", help="MCP servers, as the usual mcpServers JSON.")
    ] = None,
    allow_tool: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A tool of --mcp that may run; may be repeated."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the reply and its figures as one object.")
    ] = False,
) -> None:
    """Print one reply."""
    if allow_tool and not mcp:
        raise typer.BadParameter("--allow-tool needs --mcp, which says where the tool is.")
    messages = [Message.of("system", flags.system_prompt)] if flags.system_prompt else []
    status = Status()
    messages.append(_message(prompt, attach or [], status))
    schema = _schema(json_schema) if json_schema else None
    output = _Output(messages[-1], status, is_streamed=not as_json, is_typed=schema is not None)
    with (
        _allowed_tools(mcp, allow_tool or [], status) as tools,
        loaded_engine(flags, status) as engine,
    ):
        if messages[-1].each(Image) and not engine.info.sees:
            raise UserError(
                f"{engine.info.name} cannot see pictures. Choose one that can, such as "
                f"--model {model_that_sees([])[0].short_name}."
            )
        thinking = model_defaults(engine.spec.target).thinking
        job = flags.generate(Prompt(tuple(messages), thinking))
        job = replace(job, schema=schema, remember=engine.settings.remember_text)
        turn = Turn(job, tools, engine.info.context_limit)
        _run(turn, engine.worker, output, status)
    if not as_json:
        print(flush=True)
    stats = output.totals.stats(turn.stats)
    if note := wording.not_speculating(stats):
        status.notice(f"{note}.")
    if as_json:
        summary = _summary(output.text, turn, stats, engine.info, status.notices)
        print(json.dumps(summary | ({"tool_calls": _calls(turn.parts)} if mcp else {})))
    if turn.error:
        raise UserError(turn.error)


class _Output:
    """The reply as it was written, less its tool calls. Under a schema, only the JSON."""

    def __init__(
        self, question: Message, status: Status, is_streamed: bool, is_typed: bool
    ) -> None:
        self._attached = question.attachments
        self._status, self._is_streamed, self._is_typed = status, is_streamed, is_typed
        self._last: Part | None = None
        self.text = ""
        self.totals = Totals()

    def hear(self, event: Event) -> None:
        if isinstance(event, Round):
            self.totals.add(event)
            self._write(event.deltas)
        elif isinstance(event, Finished):
            self._write(event.last_deltas)
        elif isinstance(event, Started):
            for excerpt in () if self.totals.rounds else event.excerpts:  # once in a turn
                name = self._attached[excerpt.attachment].name
                self._status.notice(wording.only_part(name, excerpt))
            if event.in_reasoning:
                self._write([Reasoning("", THINK.opener)])

    def _write(self, deltas: Iterable[Part]) -> None:
        for delta in deltas:
            if self._is_typed:
                self._print(delta.text if isinstance(delta, Text) else "")
            elif not isinstance(delta, ToolCall):
                self._print(as_written(delta))
            elif isinstance(self._last, Reasoning):  # its closing tag is in the call's lead
                self._print(f"\n{THINK.closer}\n\n")
            elif isinstance(self._last, Text):
                self._print("\n\n")
            self._last = delta

    def _print(self, text: str) -> None:
        self.text += text
        if text and self._is_streamed:
            self._status.clear()
            print(text, end="", flush=True)


def _run(turn: Turn, worker: Worker, output: _Output, status: Status) -> None:
    for step in turn.steps():
        match step:
            case Generating():
                finished = wait_for(worker, step.job, status, output.hear)
                assert isinstance(finished, Finished)
                output.hear(finished)
                step.done.set_result(finished)
            case Asking():  # the turn has only the tools that --allow-tool names
                step.done.set_result(True)
            case Calling(call=call):
                status.line(f"Calling {call.name} {call.arguments}")
                wait([step.done])
            case ToolResult(failed=True):
                status.notice(f"The call of {step.name} failed: {step.text:.500}")


@contextmanager
def _allowed_tools(
    file: Path | None, names: list[str], status: Status
) -> Iterator[list[ServerTool]]:
    """Starts the file's servers, and ends them afterwards."""
    with closing(Servers()) as servers:
        configs = _read(file, parse_servers) if file else []
        started = [servers.start(config) for config in configs if not config.disabled]
        for server in started:
            status.passing(f"Starting {server.config.name}")
            server.settled.result()
            status.clear()
            if server.problem:
                raise UserError(server.problem)
        tools = {tool.offered.name: tool for tool in tools_of(started)}
        known = f"The servers' tools are: {', '.join(tools) or 'none'}."
        if unknown := [name for name in names if name not in tools]:
            raise UserError(f"No server has a tool named {unknown[0]}. {known}")
        if file and not names:
            status.notice(f"No tool can run, because --allow-tool names none. {known}")
        yield [tool for name, tool in tools.items() if name in names]


def _schema(file: Path) -> str:
    def checked(text: str) -> str:
        check_schema(text)
        return text

    return _read(file, checked)


def _read(file: Path, parse: Callable[[str], T]) -> T:
    try:
        with file.open("rb") as opened:
            data = opened.read(LARGEST_JSON_FILE + 1)
        if len(data) > LARGEST_JSON_FILE:
            raise UserError(f"It is over {LARGEST_JSON_FILE // 2**20} MB.")
        return parse(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{file} is not Unicode text. Save it as UTF-8.") from error
    except UserError as error:
        raise UserError(f"{file}: {error}") from error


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


def _summary(
    text: str, turn: Turn, stats: ReplyStats, model: ModelInfo, notices: list[str]
) -> dict[str, Any]:
    return {
        "text": text,
        "token_ids": turn.token_ids,
        "prompt_tokens": stats.prompt_tokens,
        "finish_reason": turn.ending,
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


def _calls(parts: Sequence[Part]) -> list[dict[str, Any]]:
    results = results_by_place(parts)
    return [
        {"name": r.name, "arguments": arguments_of(call), "result": r.text, "failed": r.failed}
        for place, call in enumerate(parts)
        if isinstance(call, ToolCall) and (r := results[place])
    ]
