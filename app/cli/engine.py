"""A worker with the flags' model loaded, for the commands that wait for their jobs."""

import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from app import wording
from app.cli.engine_flags import EngineFlags
from app.cli.status import Status
from app.engine import events
from app.engine.jobs import Job, Load
from app.engine.options import ModelSpec
from app.engine.worker import Worker
from app.errors import CancelledError, UserError
from app.models.resolve import NotDownloadedError, find_model, resolve_spec
from app.settings import Settings, SettingsFile


@dataclass(frozen=True)
class Engine:
    worker: Worker
    spec: ModelSpec
    info: events.ModelInfo


@contextmanager
def loaded_engine(flags: EngineFlags, status: Status) -> Iterator[Engine]:
    spec = _spec(flags, status)
    worker = Worker()
    try:
        worker.set_speculation(flags.speculation())
        loaded = wait_for(worker, Load(spec), status)
        assert isinstance(loaded, events.Loaded)
        for problem in loaded.model.problems:
            status.notice(wording.problem(problem))
        yield Engine(worker, spec, loaded.model)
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
            is_slow = not isinstance(job, Load) or event.stage.code == "quantizing"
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


def _spec(flags: EngineFlags, status: Status) -> ModelSpec:
    settings = SettingsFile().load(status.notice) or Settings()
    folders = settings.model_folders
    if flags.model:
        _download_if_missing(flags.model, folders, status)
    if flags.drafter not in ("auto", "lookup"):
        try:
            _download_if_missing(flags.drafter, folders, status)
        except UserError as error:
            status.notice(f"Replies go on without the drafter: {error}")
            flags = replace(flags, drafter="lookup")
    model = flags.model or settings.model
    spec, notices = resolve_spec(model, flags.drafter, flags.bits, flags.kernels, folders)
    for notice in notices:
        status.notice(notice)
    return spec


def _download_if_missing(name: str, folders: tuple[str, ...], status: Status) -> None:
    """Naming a model in a flag asks for it. A default is never downloaded unasked."""
    try:
        find_model(name, folders)
    except NotDownloadedError as missing:
        from app.models.download import download

        stage = f"Downloading {missing.repo_id}"
        download(missing.repo_id, lambda done, total: status.progress(stage, done / (total or 1)))
