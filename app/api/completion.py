"""A reply in the objects that OpenAI defines, whole or in chunks."""

import time
import uuid
from collections.abc import AsyncIterator
from typing import Any

from app.engine.events import Finished, Started
from app.messages import Part, Reasoning, Text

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
        parts = _fields(finished.parts)
        message = {"role": "assistant", "content": "", "refusal": None} | parts
        return self._identity | {
            "object": "chat.completion",
            "choices": [_choice(finished.reason) | {"message": message}],
            "usage": self._usage(finished),
        }

    async def chunks(
        self, pieces: AsyncIterator[tuple[Part, ...] | Finished], include_usage: bool
    ) -> AsyncIterator[Json]:
        base = self._identity | {"object": "chat.completion.chunk"}
        if include_usage:
            base["usage"] = None

        def chunk(delta: Json, finish_reason: str | None = None) -> Json:
            return base | {"choices": [_choice(finish_reason) | {"delta": delta}]}

        yield chunk({"role": "assistant", "content": ""})
        async for piece in pieces:
            if delta := _fields(piece.last_deltas if isinstance(piece, Finished) else piece):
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


def _fields(parts: tuple[Part, ...]) -> Json:
    """Parts of one kind are joined with nothing between, so that chunks add up to the whole."""
    kinds = {"reasoning_content": Reasoning, "content": Text}
    texts = {
        name: "".join(
            part.text for part in parts if isinstance(part, Text | Reasoning) and type(part) is kind
        )
        for name, kind in kinds.items()
    }
    return {name: text for name, text in texts.items() if text}
