"""`kflash-chat pull`: download a model and the drafter that goes with it."""

from typing import TYPE_CHECKING, Annotated

import typer

from app.errors import UserError

if TYPE_CHECKING:
    from app.engine.options import Checkpoint


def command(
    model: Annotated[str, typer.Argument(help="A catalogue name or a Hugging Face id.")],
) -> None:
    """Download a model and its drafter. Run it again to resume."""
    from app.models.resolve import drafter_offer
    from app.settings import Settings, SettingsFile

    folders = (SettingsFile().load(_say) or Settings()).model_folders
    target = _fetch(model, folders)
    if offer := drafter_offer(target, folders):
        try:
            _fetch(offer.id, folders)
        except UserError as error:
            _say(f"{target.name} works without its drafter, only slower. {error}")


def _fetch(name: str, folders: tuple[str, ...]) -> "Checkpoint":
    from app.models.resolve import NotDownloadedError, find_model

    try:
        found = find_model(name, folders)
    except NotDownloadedError as missing:
        _download(missing.repo_id)
        found = find_model(missing.repo_id, folders)
    print(f"{found.name} is in {found.path}")
    return found


def _download(repo_id: str) -> None:
    from rich import progress
    from rich.console import Console

    from app.models.download import download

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
        download(repo_id, lambda done, total: bar.update(task, completed=done, total=total))


def _say(notice: str) -> None:
    typer.echo(notice, err=True)
