"""OpenAI's /v1/completions, with which editors have a raw text continued."""

# ruff: noqa: RUF012 - pydantic copies a mutable default

from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar

from pydantic import BeforeValidator

from app.api.adapters.base import (
    OPENAI_HINTS,
    Body,
    Json,
    Neutral,
    Stops,
    TokenLimit,
    Writer,
    unsupported,
)
from app.api.adapters.chat import ChoiceWriter, StreamOptions
from app.api.request import ApiRequest
from app.engine.events import Finished, Started
from app.engine.jobs import Prompt
from app.messages import Part, as_written


def _one_text(prompt: object) -> object:
    if not isinstance(prompt, list):
        return prompt
    if len(prompt) != 1 or not isinstance(prompt[0], str):
        raise unsupported("A list of tokens or of several prompts")
    return prompt[0]


class CompletionsBody(Body):
    neutral: ClassVar[Neutral] = {
        "best_of": (1,),
        "echo": (False,),
        "logit_bias": ({},),
        "logprobs": (0,),
        "n": (1,),
        "suffix": ("",),
    }
    inert = (*OPENAI_HINTS, "cache_prompt", "keep_alive", "ttl")

    prompt: Annotated[str, BeforeValidator(_one_text)]
    stream_options: StreamOptions = StreamOptions()
    max_tokens: TokenLimit | None = None
    stop: Stops = []

    def to_request(self) -> ApiRequest:
        prompt = Prompt((), thinking=False, raw=self.prompt)
        return ApiRequest(prompt, self.sampling, self.max_tokens, self.stop)

    def writer(self, model: str, started: Started) -> Writer:
        return _CompletionWriter(model, started, self.stream_options.include_usage)


class _CompletionWriter(ChoiceWriter):
    id_prefix, chunk_name = "cmpl-", "text_completion"

    def whole(self, finished: Finished) -> Json:
        return self.completion("text_completion", {"text": finished.text}, finished)

    def begin(self) -> Iterator[Json]:
        return iter(())

    def add(self, deltas: Iterable[Part]) -> Iterator[Json]:
        if text := "".join(map(as_written, deltas)):
            yield self.chunk({"text": text})

    def end(self, finished: Finished) -> Iterator[Json]:
        return self.last_chunks({"text": ""}, finished)
