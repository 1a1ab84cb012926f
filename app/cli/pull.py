"""`kflash-chat pull`: download a model and the drafter that goes with it."""

from typing import Annotated

import typer

from app.cli.status import Status, advised
from app.engine.options import Checkpoint
from app.errors import UserError
from app.models.catalogue import recommended
from app.models.download import download
from app.models.library import scan
from app.models.pairing import pair
from app.models.problems import remedy_for
from app.models.resolve import NotDownloadedError, find_model
from app.settings import Network, Settings, SettingsFile


def command(
    model: Annotated[
        str | None,
        typer.Argument(help="A catalogue name or a Hugging Face id. Default: the recommended one."),
    ] = None,
) -> None:
    """Download a model and its drafter. Run it again to resume."""
    status = Status()
    settings = SettingsFile().load(status.line) or Settings()
    target = _fetch(model or recommended().id, settings)
    if drafter := pair(target, scan(settings.model_folders)).to_download:
        try:
            _fetch(drafter.id, settings)
        except UserError as error:
            text = f"{target.name} works without its drafter, only slower. {error}"
            status.line(advised(text, remedy_for(error)))


def _fetch(name: str, settings: Settings) -> Checkpoint:
    try:
        found = find_model(name, settings.model_folders)
    except NotDownloadedError as missing:
        _download(missing.repo_id, settings.network)
        found = find_model(missing.repo_id, settings.model_folders)
    print(f"{found.name} is in {found.path}")
    return found


def _download(repo_id: str, network: Network) -> None:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    quiet = not console.is_terminal
    with progress.Progress(*columns, console=console, transient=True, disable=quiet) as bar:
        task = bar.add_task(repo_id, total=None)
        download(
            repo_id, network, lambda done, total: bar.update(task, completed=done, total=total)
        )
