"""A reply's tokens as text and parts: never half a character, nor the start of a stop string."""

import codecs
from collections.abc import Sequence

from mlx_lm.generate import TextStateMachine

from app.engine.jobs import Generate
from app.engine.text.prompt import Prompter, RenderedPrompt
from app.engine.text.splitting import HARMONY, MUSE
from app.engine.text.vocabulary import Vocabulary
from app.messages import Part, Text, extended


class TextStream:
    def __init__(self, stop: Sequence[str] = (), trim_first_space: bool = False) -> None:
        self.stopped = False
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
        return str(shown)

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
        stop = job.stop + (() if job.ignore_eos else prompter.stop_strings)
        stop += prompter.template.tool_format.stop if prompt.calls else ()
        self._stream = TextStream(stop, trim_first_space=not prompt.unfinished)
        self._splitter = prompter.splitter_for(prompt)
        self._pieces: list[str] = []  # this round's, by token
        self._rounds: list[str] = []
        self._deltas: list[Part] = []
        self._deltas_given = 0
        self._begun = job.prompt.messages[-1].last_said if prompt.unfinished else ""
        self.opener = prompt.may_open.opener if prompt.may_open else ""
        self.must_reason = prompt.may_open in (HARMONY, MUSE)  # they start with a header

    @property
    def is_reasoning(self) -> bool:
        return self._splitter.is_reasoning

    @property
    def answer(self) -> str:
        return self._begun + "".join(part.text for part in self._deltas if isinstance(part, Text))

    def add(self, token: int | None) -> bool:
        """Takes a pick, or None for the end token. True if it completed a stop string."""
        text = "" if token is None else self._stream.add(self.vocabulary.bytes_of(token))
        self._pieces.append(text)
        self._deltas += self._splitter.feed(text)
        return self._stream.stopped

    def end_round(self, is_last: bool) -> tuple[str, int, tuple[Part, ...]]:
        """The round's text, how many of its characters were drafted, and its deltas."""
        held = self._stream.finish() if is_last else ""
        self._deltas += self._splitter.feed(held) if held else ()
        drafted, text = "".join(self._pieces[:-1]), "".join(self._pieces) + held
        deltas, self._deltas_given = self._deltas[self._deltas_given :], len(self._deltas)
        self._pieces.clear()
        self._rounds.append(text)
        return text, len(drafted), extended((), deltas)

    def finish(self) -> tuple[str, tuple[Part, ...], tuple[Part, ...]]:
        """The whole text, its parts, and the deltas that no round has carried."""
        held = self._stream.finish()
        last = self._splitter.feed(held, last=True)
        return "".join(self._rounds) + held, extended((), [*self._deltas, *last]), last
