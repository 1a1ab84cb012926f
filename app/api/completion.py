"""A reply in the objects that OpenAI defines, whole or in chunks."""

import time
import uuid
from collections.abc import AsyncIterator
from typing import Any

from app.engine.events import Finished, Started
from app.engine.reasoning import ReasoningStream, Split, split_reasoning

Json = dict[str, Any]


class Completion:
    def __init__(self, model: str, started: Started) -> None:
        self._started = started
        self._identity = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": model,
        }

    def whole(self, finished: Finished) -> Json:
        parts = _fields(split_reasoning(finished.text, self._started.in_reasoning))
        message = {"role": "assistant", "content": "", "refusal": None} | parts
        return self._identity | {
            "object": "chat.completion",
            "choices": [_choice(finished.reason) | {"message": message}],
            "usage": self._usage(finished),
        }

    async def chunks(
        self, pieces: AsyncIterator[str | Finished], include_usage: bool
    ) -> AsyncIterator[Json]:
        base = self._identity | {"object": "chat.completion.chunk"}
        if include_usage:
            base["usage"] = None

        def chunk(delta: Json, finish_reason: str | None = None) -> Json:
            return base | {"choices": [_choice(finish_reason) | {"delta": delta}]}

        yield chunk({"role": "assistant", "content": ""})
        splitter, seen = ReasoningStream(self._started.in_reasoning), 0
        async for piece in pieces:
            text = piece if isinstance(piece, str) else piece.text[seen:]
            seen += len(text)
            if delta := _fields(splitter.feed(text, last=isinstance(piece, Finished))):
                yield chunk(delta)
            if isinstance(piece, Finished):
                yield chunk({}, piece.reason)
                if include_usage:
                    yield base | {"choices": [], "usage": self._usage(piece)}

    def _usage(self, finished: Finished) -> Json:
        prompt, completion = self._started.prompt_tokens, len(finished.token_ids)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": self._started.reused_tokens},
        }


def _choice(finish_reason: str | None) -> Json:
    return {"index": 0, "logprobs": None, "finish_reason": finish_reason}


def _fields(split: Split) -> Json:
    parts = {"reasoning_content": split.reasoning, "content": split.answer}
    return {name: text for name, text in parts.items() if text}
