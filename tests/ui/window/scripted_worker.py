"""A worker whose replies the test writes, one round at a time."""

import itertools
import json
from dataclasses import replace

from app.engine import events, jobs
from app.engine.options import Speculation
from app.engine.text.splitting import THINK, Splitter
from app.messages import ToolCall, extended

INFO = events.ModelInfo("", "llama", "4-bit", 1000, "stock", "lookup", None, False, ())


def make_round(job, index, text, drafted_chars=0):
    anchor = events.Node(1, "a", -1, 0, "anchor", 1.0, 1.0, 1.0)
    return events.Round(
        job=job,
        index=index,
        position=10 + index,
        nodes=(anchor,),
        rows=1,
        path=(0,),
        own_token=2,
        own_label=text,
        tokens=(2,),
        text=text,
        drafted_chars=drafted_chars,
        options=(events.Option(1, 1.0, 10.0, True, 0.1),),
        rule="ratio",
        rate=0.1,
        reason="pays",
        plain_ms=10.0,
        draft_ms=0.1,
        verify_ms=9.0,
        commit_ms=0.1,
    )


class ScriptedReply:
    def __init__(self, worker, job_id, job):
        self._post, self.id, self.job = worker.post, job_id, job
        self.parts, self._deltas, self._splitter = [], [], Splitter()
        self.started = self.over = False
        self._excerpts = ()

    @property
    def turns(self):
        return [(turn.role, turn.text) for turn in self.job.prompt.messages]

    def start(self, dropped=0, in_reasoning=False, excerpts=()):
        self.started, self._excerpts = True, excerpts
        self._splitter = Splitter(opened=THINK if in_reasoning else None)
        limit = INFO.context_limit
        self._post(events.Started(self.id, 10, 0, limit, dropped, in_reasoning, excerpts))

    def say(self, *texts, drafted=False):
        if not self.started:
            self.start()
        for text in texts:
            round_ = make_round(self.id, len(self.parts), text, len(text) if drafted else 0)
            deltas = self._splitter.feed(text)
            self._post(replace(round_, deltas=deltas))
            self._deltas += deltas
            self.parts.append(text)

    def call(self, name, **arguments):
        if not self.started:
            self.start()
        text = f"<tool_call>{name}</tool_call>"
        call = ToolCall(f"{self.id}.{len(self.parts)}", name, json.dumps(arguments), text)
        self._post(replace(make_round(self.id, len(self.parts), text), deltas=(call,)))
        self.parts.append(text)
        self._deltas.append(call)

    def finish(self, reason="stop"):
        self.over = True
        stats = events.ReplyStats(
            rounds=len(self.parts), decode_tok_s=42.0, excerpts=self._excerpts
        )
        tokens = (2,) * len(self.parts)
        last = self._splitter.feed("", last=True)
        text, parts = "".join(self.parts), extended((), [*self._deltas, *last])
        self._post(events.Finished(self.id, reason, text, tokens, stats, parts, last))

    def fail(self, message, kind="internal"):
        self.over = True
        self._post(events.Failed(self.id, message, kind))


class ScriptedWorker:
    """Loads at once unless `hold_loads` is set, and counts a token for each word."""

    def __init__(self):
        self._ids = itertools.count(1)
        self._subscribers = []
        self._listeners = {}
        self.info = INFO
        self.hold_loads = False
        self.held_load = None
        self.jobs = []
        self.replies = []
        self.speculation = Speculation()

    def of(self, kind):
        return [job for job in self.jobs if isinstance(job, kind)]

    def subscribe(self, listener):
        self._subscribers.append(listener)

    def set_speculation(self, speculation):
        self.speculation = speculation

    def post(self, event):
        for listener in filter(None, [*self._subscribers, self._listeners.get(event.job)]):
            listener(event)

    def submit(self, job, listener=None):
        job_id = next(self._ids)
        self.jobs.append(job)
        self._listeners[job_id] = listener
        if isinstance(job, jobs.Generate):
            self.replies.append(ScriptedReply(self, job_id, job))
        elif isinstance(job, jobs.Load):
            self.held_load = job_id
            if not self.hold_loads:
                self.finish_load()
        elif isinstance(job, jobs.Unload):
            self.post(events.Unloaded(job_id))
        elif isinstance(job, jobs.Count):
            words = sum(len(turn.text.split()) for turn in job.prompt.messages)
            self.post(self.count(events.Counted(job_id, words, self.info.context_limit, 0), job))
        return job_id

    def count(self, counted, job):
        attached = (each for turn in job.prompt.messages for each in turn.attachments)
        return replace(counted, attachment_tokens=tuple(7 for _ in attached))

    def finish_load(self, problem=None):
        job_id, self.held_load = self.held_load, None
        info = replace(self.info, name=self.of(jobs.Load)[-1].spec.target.name)
        self.post(
            events.Failed(job_id, problem, "input") if problem else events.Loaded(job_id, info)
        )

    def cancel(self, job_id):
        if job_id == self.held_load:
            self.held_load = None
            self.post(events.Cancelled(job_id))
        for reply in self.replies:
            if reply.id == job_id and not reply.over:
                reply.finish("cancelled")

    def close(self):
        for reply in self.replies:
            self.cancel(reply.id)
