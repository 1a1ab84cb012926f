"""`kflash-chat serve`: the local API, without the window."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from app import interrupts, wording
from app.cli.engine import loaded_engine
from app.cli.engine_flags import EngineFlags, with_engine_flags
from app.cli.status import Status
from app.engine.events import Event, Notice
from app.errors import UserError
from app.models.defaults import model_defaults
from app.settings import Settings, SettingsFile, parse_origin

if TYPE_CHECKING:
    from app.api.server import ApiServer


@with_engine_flags
def command(
    flags: EngineFlags,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Default: the one in settings. 0 takes a free one."),
    ] = None,
    api_key: Annotated[
        str | None,
        typer.Option(
            envvar="KFLASH_CHAT_API_KEY",
            help="The key that clients must send. Default: the one in settings, if any.",
        ),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ORIGIN",
            help="Let web pages of this origin call the API, such as http://localhost:3000. "
            "Repeatable. Default: those in settings, if any.",
        ),
    ] = None,
) -> None:
    """Offer the model to programs on this machine, through OpenAI's and Anthropic's APIs."""
    from app.api.server import ApiServer, Served, check_port

    status = Status()
    settings_file = SettingsFile()
    settings = settings_file.load(status.notice) or Settings()
    if api_key is None and settings_file.lost_the_key:
        raise UserError(
            f"The API key in {settings_file.path} cannot be read, so nothing is being served. "
            "Correct it there or in Settings, or give one with --api-key."
        )
    port = settings.api_port if port is None else port
    origins = tuple(map(parse_origin, allow_origin)) if allow_origin else settings.api_origins
    check_port(port)  # now, and not after a minute of loading

    def tell(event: Event) -> None:
        if isinstance(event, Notice):
            status.notice(wording.problem(event.problem))

    with loaded_engine(flags, status) as engine:
        defaults = model_defaults(engine.spec.target)
        served = Served(
            engine.info.name,
            defaults.sampling,
            defaults.thinking,
            flags.system_prompt,
            flags.max_tokens,
            flags.ignore_eos,
            defaults.thinking_sampling,
            flags.given_sampling(),
        )
        engine.worker.subscribe(tell)
        key = settings.api_key if api_key is None else api_key
        server = ApiServer(engine.worker, lambda: served)
        asyncio.run(_serve(server, served.name, port, key, origins))


async def _serve(
    server: "ApiServer", model: str, port: int, key: str, origins: tuple[str, ...]
) -> None:
    stopped = asyncio.Event()
    interrupts.call_on_signal(partial(asyncio.get_running_loop().call_soon_threadsafe, stopped.set))
    await server.start(port, key, origins)
    try:
        typer.echo(server.url)
        typer.echo(f"Serving {model}. Press Ctrl-C to stop.", err=True)
        await stopped.wait()
    finally:
        await server.stop()
