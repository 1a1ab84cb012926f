"""`kflash-chat doctor`: the report for a bug. It never downloads, and needs no model."""

import json
from dataclasses import replace
from typing import Annotated

import typer

from app.bench import doctor
from app.cli.engine import notices_of, wait_for
from app.cli.status import Status, advised
from app.engine.events import Done
from app.engine.jobs import Load, Task
from app.engine.worker import Worker
from app.errors import UserError
from app.models.problems import remedy_for
from app.models.resolve import resolve
from app.settings import Settings, SettingsFile


def command(
    model: Annotated[
        str | None,
        typer.Option(
            help="A catalogue name, a Hugging Face id or a folder. Default: the last used."
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the report as one object.")
    ] = False,
) -> None:
    """Report the machine, the kernels, their checks and what a pass costs. Holds no chat text."""
    notices: list[str] = []
    settings = SettingsFile().load(notices.append) or Settings()
    try:
        diagnosis = _examine(replace(settings, model=model or settings.model), notices)
    except UserError as error:
        from app.engine.kernels import choose_kernels  # the worker has ended, so MLX is free

        reason = advised(f"No model was examined. {error}", remedy_for(error))
        _show(doctor.without_model(reason, choose_kernels(settings.kernels)), notices, as_json)
        if model:
            raise
    else:
        _show(diagnosis, notices, as_json)


def _examine(settings: Settings, notices: list[str]) -> doctor.Diagnosis:
    """Loads what the window would, since that is what a bug report is about."""
    resolved = resolve(settings)
    notices += notices_of(resolved)
    worker, status = Worker(), Status()
    try:
        wait_for(worker, Load(resolved.spec), status)
        done = wait_for(worker, Task(doctor.examine), status)
    finally:
        status.clear()
        worker.close()
    assert isinstance(done, Done) and isinstance(done.result, doctor.Diagnosis)
    return done.result


def _show(diagnosis: doctor.Diagnosis, notices: list[str], as_json: bool) -> None:
    diagnosis = replace(diagnosis, notices=notices + diagnosis.notices)
    print(json.dumps(diagnosis.as_json()) if as_json else diagnosis.as_text())
