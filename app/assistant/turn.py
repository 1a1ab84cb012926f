"""One turn of the assistant: generate, ask permission, call, and repeat until it has answered.

The loop does no waiting of its own, so that the window and `ask` can both run it. `Turn.steps`
yields what is to happen next. Its caller does that, and takes the next step when `done` is done:

    for step in turn.steps():
        match step:
            case Generating(): step.done.set_result(run(step.job))
            case Asking(): step.done.set_result(user_allows(step))
            case Calling(): wait([step.done])
            case ToolResult(): show(step)
"""

import json
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from app.assistant.servers import ServerTool
from app.engine.events import Failed, Finished, FinishReason, ReplyStats
from app.engine.jobs import Generate
from app.i18n import _, english
from app.messages import Message, Part, ToolCall, ToolResult, extended

TURN_CALLS = 20
RESULT_CHARS = 100_000

# What the model is told in place of a result. Like the rest of a prompt, these stay in English.
DENIED = "The user denied this call, so it was not run."
NOT_RUN = "The reply ended before this call was run."
CANCELLED = "The user stopped this call while it ran. It may have had an effect."
INTERRUPTED = "This call was interrupted. It may or may not have run."
NO_SUCH_TOOL = "There is no tool of this name. The tools are: {names}."
BAD_ARGUMENTS = "The arguments are not a valid JSON object, so the call was not run."
CUT = "\n[The result was cut here, after {kept:,} of its {whole:,} characters.]"


@dataclass(frozen=True, eq=False)
class Generating:
    job: Generate
    done: Future[Finished | Failed] = field(default_factory=Future)


@dataclass(frozen=True, eq=False)
class Asking:
    """Asks the user whether a call may run. It runs only if `done` is set to True."""

    call: ToolCall
    tool: ServerTool
    done: Future[bool] = field(default_factory=Future)


@dataclass(frozen=True, eq=False)
class Calling:
    call: ToolCall
    done: Future[tuple[str, bool]]


Step = Generating | Asking | Calling | ToolResult
Outcome = FinishReason | Literal["failed"]


class Turn:
    def __init__(self, job: Generate, tools: Sequence[ServerTool], context_limit: int) -> None:
        """If the prompt ends in an assistant's message, the turn goes on with that message."""
        self._job = job
        self._tools = {tool.offered.name: tool for tool in tools}
        # A token is about four characters, so one result takes about a quarter of the context.
        self._result_chars = min(RESULT_CHARS, context_limit)
        self._stopped = False
        self.parts: tuple[Part, ...] = ()
        self.token_ids: tuple[int, ...] = ()
        self.stats = ReplyStats()  # the first step's, but for `total_ms`; `Totals` sums the rounds
        self.ending: Outcome = "stop"
        self.error = ""

    def stop(self) -> None:
        """Cancel a `Generating` step's job and await its end. No other step need be awaited."""
        self._stopped = True

    def steps(self) -> Iterator[Step]:
        while True:
            yield (generating := Generating(self._next_job()))
            calls = self._take(generating.done.result())
            for call in calls:
                result = yield from self._answer(call)
                self.parts += (result,)
                yield result
            if not (calls and self._goes_on()):
                break
        if self._job.schema and self.ending in ("length", "repeating") and not self.error:
            self.error = _(
                "The reply was cut off before its JSON was complete, so it does not follow the "
                "schema. Allow a longer reply, or ask for less."
            )

    def _next_job(self) -> Generate:
        job, prompt = self._job, self._job.prompt
        messages = list(prompt.messages)
        if self.parts:
            begun = messages.pop().parts if prompt.continue_last else ()
            messages.append(Message("assistant", extended(begun, self.parts)))
        # A schema allows only JSON or a call, and a small model that wants to write prose picks
        # the same call again for ever. Without tools, it has to answer.
        made = [(part.name, part.arguments) for part in self.parts if isinstance(part, ToolCall)]
        must_answer = job.schema is not None and len(set(made)) < len(made)
        after_result = any(isinstance(part, ToolResult) for part in messages[-1].parts[-1:])
        prompt = replace(
            prompt,
            messages=tuple(messages),
            continue_last=prompt.continue_last and not after_result,
            tools=() if must_answer else tuple(tool.offered for tool in self._tools.values()),
        )
        return replace(job, prompt=prompt, max_tokens=self._tokens_left)

    @property
    def _tokens_left(self) -> int | None:
        limit = self._job.max_tokens
        return limit and limit - len(self.token_ids)

    def _take(self, event: Finished | Failed) -> list[ToolCall]:
        if isinstance(event, Failed):
            self.ending = "length" if event.kind == "too_long" else "failed"
            self.error = event.message
            return []
        first = self.stats if self.token_ids else event.stats
        self.stats = replace(first, total_ms=self.stats.total_ms + event.stats.total_ms)
        self.token_ids += event.token_ids
        self.ending = event.reason
        self.parts += event.parts
        return [part for part in event.parts if isinstance(part, ToolCall)]

    def _goes_on(self) -> bool:
        if self.ending == "stop" and self._stopped:
            self.ending = "cancelled"
        elif self.ending == "stop" and self._tokens_left == 0:
            self.ending = "length"
        return self.ending == "stop"

    def _answer(self, call: ToolCall) -> Generator[Step, None, ToolResult]:
        """Every call gets a result, since chat templates expect one."""

        def failure(text: str) -> ToolResult:
            return ToolResult(call.id, call.name, text, failed=True)

        answered = sum(isinstance(part, ToolResult) for part in self.parts)
        if self._goes_on() and answered >= TURN_CALLS:
            problem = _("The reply was stopped at its limit of {count} tool calls.")
            self.ending, self.error = "failed", problem.format(count=TURN_CALLS)
        if not self._goes_on():
            return failure(NOT_RUN)
        if (tool := self._tools.get(call.name)) is None:
            return failure(NO_SUCH_TOOL.format(names=", ".join(self._tools) or "none"))
        if (arguments := arguments_of(call)) is None:
            return failure(BAD_ARGUMENTS)
        if tool.server.problem:
            return failure(english(tool.server.problem))
        yield (asking := Asking(call, tool))
        if self._stopped:
            return failure(NOT_RUN)
        if not asking.done.result():
            return failure(DENIED)
        yield (calling := Calling(call, tool.server.call(tool.name, arguments)))
        if self._stopped and calling.done.cancel():
            return failure(CANCELLED)
        result, failed = calling.done.result()
        text = english(result)  # a failure may be worded by us, and the model will read it
        if len(text) > (kept := self._result_chars):
            text = text[:kept] + CUT.format(kept=kept, whole=len(text))
        return ToolResult(call.id, call.name, text, failed)


def arguments_of(call: ToolCall) -> dict[str, Any] | None:
    """What would be sent to the server; None unless that is a JSON object."""
    try:
        arguments = json.loads(call.arguments)
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def results_by_place(parts: Sequence[Part]) -> dict[int, ToolResult | None]:
    """For the place of each call among `parts`, its result."""
    results: dict[int, ToolResult | None] = {}
    waiting: dict[str, list[int]] = {}
    for place, part in enumerate(parts):
        if isinstance(part, ToolCall):
            results[place] = None
            waiting.setdefault(part.id, []).append(place)
        elif isinstance(part, ToolResult) and waiting.get(part.call_id):
            results[waiting[part.call_id].pop(0)] = part
    return results


def with_every_result(message: Message) -> Message:
    """For a prompt: a turn that was killed may have left calls with no result."""
    results = results_by_place(message.parts)
    if all(results.values()):
        return message
    parts: list[Part] = []
    missing: list[ToolResult] = []
    for place, part in enumerate(message.parts):
        if missing and not isinstance(part, ToolCall | ToolResult):
            parts, missing = [*parts, *missing], []
        parts.append(part)
        if isinstance(part, ToolCall) and results[place] is None:
            missing.append(ToolResult(part.id, part.name, INTERRUPTED, failed=True))
    return Message(message.role, (*parts, *missing))
