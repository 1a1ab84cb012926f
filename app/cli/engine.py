"""A worker with the flags' model loaded, for the commands that wait for their jobs."""

import queue
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import typer

from app import wording
from app.cli.engine_flags import EngineFlags
from app.cli.status import Status, advised
from app.engine import events
from app.engine.jobs import Generate, Job, Load
from app.engine.options import ModelSpec
from app.engine.worker import Worker
from app.errors import CancelledError, UserError
from app.models.download import download
from app.models.machine import format_size
from app.models.problems import Remedy
from app.models.resolve import (
    NotDownloadedError,
    Resolved,
    default_model,
    find_model,
    resolve,
    without_drafter,
)
from app.settings import Settings, SettingsFile


@dataclass(frozen=True)
class Engine:
    worker: Worker
    spec: ModelSpec
    info: events.ModelInfo
    settings: Settings


@contextmanager
def loaded_engine(flags: EngineFlags, status: Status) -> Iterator[Engine]:
    settings = replace(SettingsFile().load(status.notice) or Settings(), kernels=flags.kernels)
    spec = _spec(flags, settings, status)
    worker = Worker()
    try:
        worker.set_speculation(flags.speculation())
        loaded = wait_for(worker, Load(spec), status)
        assert isinstance(loaded, events.Loaded)
        for problem in loaded.model.problems:
            override = " --ignore-self-check uses it anyway." * events.can_be_overridden(problem)
            status.notice(wording.problem(problem) + override)
        yield Engine(worker, spec, loaded.model, settings)
    finally:
        status.clear()
        worker.close()


def wait_for(
    worker: Worker,
    job: Job,
    status: Status,
    on_event: Callable[[events.Event], None] = lambda event: None,
) -> events.FinalEvent:
    """Shows the job's progress and notices, on this thread. A failure is raised."""
    inbox: queue.SimpleQueue[events.Event] = queue.SimpleQueue()
    worker.submit(job, inbox.put)
    while not isinstance(event := inbox.get(), events.FinalEvent):
        if isinstance(event, events.Progress):
            is_slow = not isinstance(job, Load | Generate) or event.stage.code == "quantizing"
            (status.progress if is_slow else status.passing)(
                wording.stage(event.stage), event.fraction
            )
        elif isinstance(event, events.Prefill):
            status.passing("Reading the prompt", event.done / event.total)
        elif isinstance(event, events.Notice):
            status.notice(wording.problem(event.problem))
        on_event(event)
    status.clear()
    if isinstance(event, events.Failed):
        raise UserError(event.message)
    if isinstance(event, events.Cancelled):
        raise CancelledError
    return event


def notices_of(resolved: Resolved) -> list[str]:
    notices = [advised(*notice) for notice in resolved.notices]
    if drafter := resolved.missing_drafter:
        name, size = resolved.spec.target.name, format_size(drafter.download_bytes)
        text = f"{name} can reply faster with its drafter, {drafter.id} ({size})."
        notices.append(advised(text, Remedy("download", drafter.id)))
    return notices


def _spec(flags: EngineFlags, settings: Settings, status: Status) -> ModelSpec:
    model, drafter = flags.model or settings.model, flags.drafter
    model = model or default_model(settings.model_folders)
    _download_if_missing(model, settings, status, named=bool(flags.model))
    if drafter not in ("auto", "lookup"):
        try:
            _download_if_missing(drafter, settings, status, named=True)
        except UserError as error:
            status.notice(advised(*without_drafter(error)))
            drafter = "lookup"
    resolved = resolve(settings, model, drafter, flags.bits)
    for notice in notices_of(resolved):
        status.notice(notice)
    return replace(resolved.spec, ignore_self_check=flags.ignore_self_check)


def _download_if_missing(name: str, settings: Settings, status: Status, *, named: bool) -> None:
    """Naming a model in a flag asks for it. A default is downloaded only if the user agrees."""
    try:
        find_model(name, settings.model_folders)
    except NotDownloadedError as missing:
        if not (named or _agrees(f"{missing} Download it now?")):
            raise
        stage = f"Downloading {missing.repo_id}"

        def report(done: int, total: int) -> None:
            status.progress(stage, done / (total or 1))

        download(missing.repo_id, settings.network, report)


def _agrees(question: str) -> bool:
    """False where there is nobody to ask, as in a script."""
    at_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
    return at_terminal and typer.confirm(question, err=True)
