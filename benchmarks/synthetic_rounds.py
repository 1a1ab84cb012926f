"""Made-up rounds with awkward tokens, to load the panel without a model."""

from collections.abc import Iterable
from itertools import accumulate
from random import Random

from app.chats.recording import Recording
from app.engine.events import Event, Node, Option, Round
from app.engine.options import MAX_ROWS

LABELS = (
    *(" the", " key", " not", " in", " self", ".", ",", "(", "):", " return", "_cache", " value"),
    *("\n", "\n\n", "\n        ", "\t", " ", "喜欢", "猫", "🙂", "<0xE4>", "<b>", " international"),
)
_RATE = 0.03


def recorded(events: Iterable[Event]) -> Recording:
    recording = Recording()
    for event in events:
        recording.feed(event)
    return recording


def synthetic_rounds(count: int, seed: int = 0, size: int = MAX_ROWS) -> list[Round]:
    random = Random(seed)
    return [synthetic_round(random, index, size) for index in range(count)]


def synthetic_round(random: Random, index: int, size: int = MAX_ROWS) -> Round:
    nodes = _tree(random, size)
    rows = random.randint(1, size)
    path = [0]
    while children := [row for row in range(rows) if nodes[row].parent == path[-1]]:
        if random.random() < 0.2:
            break
        path.append(random.choice(children))
    options = tuple(
        Option(n, expected, 55 + 9 * n, n <= 8, expected - _RATE * (55 + 9 * n))
        for n, expected in enumerate(accumulate(node.path_p for node in nodes), 1)
    )
    # Any token but one that would have been accepted, or that would pass for the end token.
    taken = {node.token for node in nodes[:rows] if node.parent == path[-1]}
    taken.add(nodes[path[-1]].token)
    own = random.choice([token for token in range(len(LABELS)) if token not in taken])
    drafted = "".join(nodes[row].label for row in path[1:])
    return Round(
        job=1,
        index=index,
        position=40 + 2 * index,
        nodes=tuple(nodes),
        rows=rows,
        path=tuple(path),
        own_token=own,
        own_label=LABELS[own],
        tokens=(*(nodes[row].token for row in path[1:]), own),
        text=drafted + LABELS[own],
        drafted_chars=len(drafted),
        options=options,
        rule="rate",
        rate=_RATE,
        reason="pays",
        plain_ms=60.0,
        draft_ms=random.uniform(0, 20),
        verify_ms=50 + 9 * rows + random.random(),
        commit_ms=random.random(),
    )


def _tree(random: Random, size: int) -> list[Node]:
    """Anything from a chain to a bush."""
    nodes = [Node(0, LABELS[0], -1, 0, "anchor", 1.0, 1.0, 1.0)]
    deepening = random.random()
    while len(nodes) < size:
        parent = len(nodes) - 1 if random.random() < deepening else random.randrange(len(nodes))
        path_p = nodes[-1].path_p * random.uniform(0.7, 0.98)
        p, depth = path_p / nodes[parent].path_p, nodes[parent].depth + 1
        token, source = random.randrange(len(LABELS)), random.choice(("lookup", "draft"))
        nodes.append(Node(token, LABELS[token], parent, depth, source, random.random(), p, path_p))
    return nodes
