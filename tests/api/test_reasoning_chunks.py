"""A random model never closes its reasoning, so that case is checked on the wire format alone."""

import asyncio

from app.api.completion import Completion
from app.engine.events import Finished, Started


def test_tags_cut_by_chunks_never_reach_the_client():
    pieces = ["<thi", "nk>\nTwo and", " two.\n</", "think>\n", "\nFour"]
    finished = Finished(1, "stop", "".join(pieces) + " <", (1, 2), None)
    completion = Completion("model", Started(1, 5, 0, 100, 0, in_reasoning=False))

    async def written():
        for piece in [*pieces, finished]:
            yield piece

    async def deltas():
        return [c["choices"][0]["delta"] async for c in completion.chunks(written(), False)]

    assert asyncio.run(deltas())[1:-1] == [
        {"reasoning_content": "Two and"},
        {"reasoning_content": " two."},
        {"content": "Four"},
        {"content": " <"},
    ]
    message = completion.whole(finished)["choices"][0]["message"]
    assert (message["reasoning_content"], message["content"]) == ("Two and two.", "Four <")
