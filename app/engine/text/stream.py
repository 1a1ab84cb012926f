"""A reply's tokens as text and parts: never half a character, nor the start of a stop string."""

import codecs
from collections.abc import Sequence

from mlx_lm.generate import TextStateMachine

from app.engine.jobs import Generate
from app.engine.text.prompt import Prompter, RenderedPrompt
from app.engine.text.splitting import HARMONY, MUSE
from app.engine.text.vocabulary import Vocabulary
from app.messages import Part, Text, ToolCall, extended


class TextStream:
    def __init__(self, stop: Sequence[str] = (), trim_first_space: bool = False) -> None:
        self.stopped = False
        self._stop = stop
        self._unshown = ""
        self._trim_first_space = trim_first_space
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        endings = [(text, None) for text in stop if text]
        self._state = TextStateMachine({"normal": endings}).make_state()

    def add(self, data: bytes) -> str:
        """The text that can be shown now."""
        text = self._decoder.decode(data)
        if self._trim_first_space and text:
            text, self._trim_first_space = text.removeprefix(" "), False
        self._state, shown, name = TextStateMachine.step(self._state, text)
        self.stopped = name is None
        self._unshown = (self._unshown + text)[len(shown) :]
        return str(shown)

    @property
    def stop_string(self) -> str:
        """The one that stopped it, if one did."""
        return next((s for s in self._stop if self.stopped and self._unshown.startswith(s)), "")

    def finish(self) -> str:
        """What was held back. The bytes of an unfinished character are dropped."""
        self._state, held, _ = TextStateMachine.flush(self._state)
        return "" if self.stopped else str(held)


class ReplyText:
    """Turns one reply's tokens into its text and its parts, a round at a time."""

    def __init__(
        self, job: Generate, prompt: RenderedPrompt, prompter: Prompter, vocabulary: Vocabulary
    ) -> None:
        self.vocabulary = vocabulary
        self.tool_format = prompter.template.tool_format if prompt.calls else None
        stop = job.stop + (() if job.ignore_eos or prompt.is_raw else prompter.stop_strings)
        stop += self.tool_format.stop if self.tool_format else ()
        self._stream = TextStream(stop, trim_first_space=not (prompt.unfinished or prompt.is_raw))
        self._job = job
        self.is_complete = False  # it has made the one call that it may
        self.reasoning_tokens = 0
        self._splitter = prompter.splitter_for(prompt)
        self._pieces: list[str] = []  # this round's, by token
        self._rounds: list[str] = []
        self._deltas: list[Part] = []
        self._deltas_given = 0
        self._begun = job.prompt.messages[-1].last_said if prompt.unfinished else ""
        self.opener = prompt.may_open.opener if prompt.may_open else ""
        self.must_reason = prompt.may_open in (HARMONY, MUSE)  # they start with a header
        self.may_open = prompt.may_open

    @property
    def is_reasoning(self) -> bool:
        if self._splitter.is_in_header:  # it names the tool, so a grammar of calls writes it
            return not self._job.enforces_calls
        return self._splitter.is_reasoning

    @property
    def stop_string(self) -> str:
        return self._stream.stop_string

    @property
    def answer(self) -> str:
        return self._begun + "".join(part.text for part in self._deltas if isinstance(part, Text))

    def add(self, token: int | None) -> bool:
        """Takes a pick, or None for the end token. True if it completed a stop string."""
        text = "" if token is None else self._stream.add(self.vocabulary.bytes_of(token))
        self._pieces.append(text)
        self._deltas += self._split(text)
        self.reasoning_tokens += token is not None and self._splitter.is_reasoning
        return self._stream.stopped

    def end_round(self, is_last: bool) -> tuple[str, int, tuple[Part, ...]]:
        """The round's text, how many of its characters were drafted, and its deltas."""
        held = self._stream.finish() if is_last else ""
        self._deltas += self._split(held) if held else ()
        drafted, text = "".join(self._pieces[:-1]), "".join(self._pieces) + held
        deltas, self._deltas_given = self._deltas[self._deltas_given :], len(self._deltas)
        self._pieces.clear()
        self._rounds.append(text)
        return text, len(drafted), extended((), deltas)

    def finish(self) -> tuple[str, tuple[Part, ...], tuple[Part, ...]]:
        """The whole text, its parts, and the deltas that no round has carried."""
        held = self._stream.finish()
        last = self._split(held, last=True)
        return "".join(self._rounds) + held, extended((), [*self._deltas, *last]), last

    def _split(self, text: str, last: bool = False) -> tuple[Part, ...]:
        deltas = self._splitter.feed(text, last)
        if not self._job.parallel_calls:
            for at, delta in enumerate(deltas):
                if isinstance(delta, ToolCall):  # some families write several in one list
                    self.is_complete = True
                    rest = (each for each in deltas[at:] if not isinstance(each, ToolCall))
                    return *deltas[: at + 1], *rest
        return deltas
