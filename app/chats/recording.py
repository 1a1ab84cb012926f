"""A reply's rounds, kept compactly while it is written and stored with it afterwards."""

import io
import json
import math
import struct
import zlib
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

from app import wording
from app.engine.events import (
    Event,
    FinalEvent,
    Finished,
    Node,
    Option,
    Prefill,
    Reason,
    ReplyStats,
    Round,
    Share,
    Started,
)
from app.engine.figures import Totals, is_on, kept_sources
from app.errors import UserError
from app.i18n import _

FORMAT_VERSION = 2
JSON_LINES_VERSION = 1
TREE_BYTES = 512 * 1024  # a reply's trees and budgets; past it, the oldest are dropped
BLOCK_ROUNDS = 16

_MAGIC = b"KFR"
_HEADER = struct.Struct("<3sBII")  # magic, version, CRC-32 of the blocks, start
_BLOCK_HEADER = struct.Struct("<II")  # the lengths of the outline and of the trees
_LARGEST_HALF = 65504.0  # probabilities, costs and scores are stored as 16-bit floats

# What every round keeps, in stored order. Its expected tokens and its shares follow.
_OUTLINE_1 = (
    *("job", "index", "position", "rows", "own_token", "own_label", "tokens", "text"),
    *("drafted_chars", "rule", "rate", "plain_ms", "draft_ms", "verify_ms", "commit_ms"),
)
_OUTLINE = (*_OUTLINE_1, "reason", "wait_ms", "sources")
_TIMES = ("plain_ms", "draft_ms", "verify_ms", "commit_ms", "wait_ms")
_NOT_EXPORTED = ("wait_ms", "recorded_reason", "deltas")


class RoundFigures:
    """One value a round in each column, for whatever draws the whole reply."""

    def __init__(self) -> None:
        self.tokens, self.drafted_chars, self.rows = array("i"), array("i"), array("i")
        self.starts = array("i")  # of each round's text, within all the rounds'
        self.expected, self.draft_ms, self.verify_ms = array("f"), array("f"), array("f")
        self.ms = array("f")  # from the end of the round before
        self.is_on = array("b")

    def speed_since_off(self) -> float:
        """In tokens a second, since KFlash was last at work. It is 0 while it is."""
        rounds = len(self.is_on) - 1 - self.is_on.tobytes().rfind(1)
        ms = sum(self.ms[len(self.ms) - rounds :])
        return 1000 * rounds / ms if ms else 0.0


class _Outline(NamedTuple):
    """A round without its tree, and what is still wanted from the tree."""

    round: Round
    expected: float
    sources: Sequence[str] | None  # of the accepted guesses; None in format 1


@dataclass
class _Block:
    outline: bytes
    trees: bytes  # empty once dropped


class Recording:
    """Rounds by their place in the reply. One whose tree was dropped has no nodes or options."""

    def __init__(self, start: int = 0) -> None:
        self._start = start  # characters of the reply that came before the first round
        self.live = False
        self.prefill: Prefill | None = None  # set until the first round after it
        self.reused_tokens = 0
        self.figures = RoundFigures()
        self.totals = Totals()
        self._stored_speed = 0.0
        self._blocks: list[_Block] = []
        self._block_ends: list[int] = []
        self._tail: list[Round] = []
        self._text = io.StringIO(newline="")
        self._tree_bytes = 0
        self._dropped_blocks = 0
        self._job_start = 0
        self._opened: tuple[int, list[Round]] | None = None

    def __len__(self) -> int:
        return len(self.figures.tokens)

    def __iter__(self) -> Iterator[Round]:
        return (self[place] for place in range(len(self)))

    def __getitem__(self, place: int) -> Round:
        place = range(len(self))[place]
        number = bisect_right(self._block_ends, place)
        offset = place - (self._block_ends[number - 1] if number else 0)
        if number == len(self._blocks):
            return self._tail[offset]
        if self._opened is None or self._opened[0] != number:
            self._opened = number, _decode(self._blocks[number])
        return self._opened[1][offset]

    def stats(self, base: ReplyStats | None = None) -> ReplyStats:
        """The figures of all its rounds, for the reply's footer and the panel alike."""
        stats = self.totals.stats(base or ReplyStats())
        return replace(stats, decode_tok_s=self._stored_speed or stats.decode_tok_s)

    def feed(self, event: Event) -> None:
        """Take any event of the reply's job."""
        self.live = not isinstance(event, FinalEvent)
        if isinstance(event, Started):
            self.reused_tokens = event.reused_tokens
            self.prefill = Prefill(event.job, 0, event.prompt_tokens - event.reused_tokens)
            self._job_start = self._text.tell()
        elif isinstance(event, Prefill):
            self.prefill = event
        elif isinstance(event, Round | FinalEvent):
            self.prefill = None
        if isinstance(event, Round):
            if len(self._tail) == BLOCK_ROUNDS:
                self._add_block(_encode(self._tail))
                self._tail = []
            self._tail.append(event)
            self._stored_speed = 0.0
            # With the times as they will be stored, the figures are the same after a restart.
            times: dict[str, Any] = {name: _shorten(getattr(event, name)) for name in _TIMES}
            self._note(_Outline(replace(event, **times), event.expected, kept_sources(event)))
        elif isinstance(event, Finished):
            self._add_held_back(event.text)

    def round_at(self, offset: int) -> int:
        """The place of the round that wrote this character of the reply."""
        return max(0, bisect_right(self.figures.starts, offset - self._start) - 1)

    def text_before(self, place: int, most: int) -> str:
        """The last characters that the rounds before this one wrote."""
        end = self.figures.starts[place]
        start = self._text.seek(max(0, end - most))
        text = self._text.read(end - start)
        self._text.seek(0, io.SEEK_END)
        return text

    def drafted_spans(self, since: int = 0) -> list[tuple[int, int]]:
        """The [start, end) ranges of the text that accepted drafts wrote, from a round on."""
        rounds = zip(self.figures.starts[since:], self.figures.drafted_chars[since:], strict=True)
        return [(self._start + at, self._start + at + chars) for at, chars in rounds if chars]

    def json_lines(self) -> Iterator[str]:
        for round_ in self:
            fields = {key: value for key, value in vars(round_).items() if key not in _NOT_EXPORTED}
            record = {"version": JSON_LINES_VERSION, **fields, "reason": wording.reason(round_)}
            for name in ("nodes", "options", "shares"):
                record[name] = [item._asdict() for item in getattr(round_, name)]
            yield json.dumps(record, ensure_ascii=False) + "\n"

    def pack(self) -> bytes:
        blocks = self._blocks + ([_encode(self._tail)] if self._tail else [])
        body = b"".join(
            _BLOCK_HEADER.pack(len(block.outline), len(block.trees)) + block.outline + block.trees
            for block in blocks
        )
        return _HEADER.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body), self._start) + body

    @classmethod
    def unpack(cls, data: bytes, stats: ReplyStats | None = None) -> "Recording":
        """`stats` are the reply's stored ones. Format 1 lacks some of the time in their speed."""
        try:
            recording = cls(_check_header(data))
            recording._stored_speed = stats.decode_tok_s if stats else 0.0
            for block in _split(data):
                outlines = _decode_outline(block.outline)
                for outline in outlines:
                    recording._note(outline)
                if outlines[0].sources is None:
                    recording.totals.kept_by_source.update(_sources_in_trees(block))
                recording._add_block(block)
        except (ValueError, TypeError, LookupError, struct.error, zlib.error) as error:
            problem = _(
                "This reply's rounds are damaged and cannot be replayed. Its text is not affected."
            )
            raise UserError(problem) from error
        return recording

    def _note(self, outline: _Outline) -> None:
        (round_, expected, sources), figures = outline, self.figures
        figures.tokens.append(round_.written)
        figures.drafted_chars.append(round_.drafted_chars)
        figures.starts.append(self._text.tell())
        figures.expected.append(expected)
        figures.draft_ms.append(round_.draft_ms)
        figures.verify_ms.append(round_.verify_ms)
        figures.rows.append(round_.rows)
        figures.is_on.append(is_on(round_))
        figures.ms.append(round_.wait_ms + round_.total_ms)
        self.totals.add(round_, sources or ())
        self._text.write(round_.text)

    def _add_block(self, block: _Block) -> None:
        self._blocks.append(block)
        self._block_ends.append(len(self))
        self._tree_bytes += len(block.trees)
        while self._tree_bytes > TREE_BYTES:
            oldest = self._blocks[self._dropped_blocks]
            self._tree_bytes -= len(oldest.trees)
            oldest.trees = b""
            self._dropped_blocks += 1

    def _add_held_back(self, text: str) -> None:
        """Text that only `Finished` carried goes to the last round, so that offsets stay true."""
        rest = text[self._text.tell() - self._job_start :]
        if rest and self._tail:
            self._tail[-1] = replace(self._tail[-1], text=self._tail[-1].text + rest)
            self._text.write(rest)


def _check_header(data: bytes) -> int:
    """Returns the recording's start."""
    magic, version, checksum, start = _HEADER.unpack_from(data)
    if magic == _MAGIC and version > FORMAT_VERSION:
        raise UserError(
            _("This reply's rounds are from a newer KFlash Chat. Update to replay them.")
        )
    if magic != _MAGIC or checksum != zlib.crc32(data[_HEADER.size :]):
        raise ValueError("not a recording")
    return int(start)


def _split(data: bytes) -> Iterator[_Block]:
    at = _HEADER.size
    while at < len(data):
        outline_size, trees_size = _BLOCK_HEADER.unpack_from(data, at)
        start = at + _BLOCK_HEADER.size
        middle, at = start + outline_size, start + outline_size + trees_size
        yield _Block(data[start:middle], data[middle:at])


def _encode(rounds: Sequence[Round]) -> _Block:
    outline, shapes, numbers = [], [], []
    for round_ in rounds:
        fields = {**vars(round_), "sources": kept_sources(round_)}
        values = [*(fields[name] for name in _OUTLINE), round_.expected]
        outline.append([*map(_shorten, values), round_.shares])
        nodes = [(n.token, n.label, n.parent, n.source, n.agreeing) for n in round_.nodes]
        options = [(option.rows, option.measured) for option in round_.options]
        shapes.append((round_.path, round_.recorded_reason, nodes, options))
        for node in round_.nodes:
            numbers += [node.q, node.p, node.path_p]
        for option in round_.options:
            numbers += [option.expected, option.cost_ms, option.score]
    bounded = (n if abs(n) < _LARGEST_HALF else math.copysign(_LARGEST_HALF, n) for n in numbers)
    halves = struct.pack(f"<{len(numbers)}e", *bounded)
    return _Block(zlib.compress(_json(outline)), zlib.compress(_json(shapes) + b"\n" + halves))


def _decode_outline(outline: bytes) -> list[_Outline]:
    """A reply that was continued after an upgrade holds blocks of both formats."""
    outlines = []
    for *values, expected, shares in json.loads(zlib.decompress(outline)):
        fields: dict[str, Any] = dict(zip(_OUTLINE, values, strict=False))
        sources = fields.pop("sources", None)
        fields.setdefault(
            "reason", fields["rule"] if fields["rule"] in get_args(Reason) else "pays"
        )
        fields.update(tokens=tuple(fields["tokens"]), shares=tuple(Share(*s) for s in shares))
        outlines.append(_Outline(Round(**fields, nodes=(), path=(), options=()), expected, sources))
    return outlines


def _sources_in_trees(block: _Block) -> list[str]:
    """Of the accepted guesses. Much quicker than decoding the trees."""
    if not block.trees:
        return []
    shapes = json.loads(zlib.decompress(block.trees).partition(b"\n")[0])
    return [nodes[row][3] for path, _, nodes, _ in shapes for row in path[1:]]


def _decode(block: _Block) -> list[Round]:
    rounds = [outline.round for outline in _decode_outline(block.outline)]
    if not block.trees:
        return rounds
    shapes, _, halves = zlib.decompress(block.trees).partition(b"\n")
    triples = struct.iter_unpack("<3e", halves)
    pairs = zip(rounds, json.loads(shapes), strict=True)
    return [_with_tree(round_, shape, triples) for round_, shape in pairs]


def _with_tree(round_: Round, shape: list[Any], triples: Iterator[Sequence[float]]) -> Round:
    path, reason, stored_nodes, stored_options = shape
    nodes: list[Node] = []
    for token, label, parent, source, agreeing in stored_nodes:
        depth = nodes[parent].depth + 1 if nodes else 0
        q, p, path_p = next(triples)
        nodes.append(Node(token, label, parent, depth, source, q, p, path_p, tuple(agreeing)))
    options = []
    for rows, measured in stored_options:
        expected, cost_ms, score = next(triples)
        options.append(Option(rows, expected, cost_ms, measured, score))
    return replace(
        round_, nodes=tuple(nodes), path=tuple(path), options=tuple(options), recorded_reason=reason
    )


def _shorten(value: object) -> object:
    return float(f"{value:.4g}") if isinstance(value, float) else value


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
