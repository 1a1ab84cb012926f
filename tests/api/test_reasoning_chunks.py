"""A random model never closes its reasoning, so that case is checked on the wire format alone."""

import asyncio

from app.api.completion import Completion
from app.engine.events import Finished, Started
from app.engine.text.splitting import Splitter, split
from app.messages import Text


def test_tags_cut_by_chunks_never_reach_the_client():
    pieces = ["<thi", "nk>\nTwo and", " two.\n</", "think>\n", "\nFour"]
    splitter, text = Splitter(), "".join(pieces)
    pieces = [splitter.feed(piece) for piece in pieces]
    finished = Finished(1, "stop", text, (1, 2), None, split(text + " <"), (Text(" <"),))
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
