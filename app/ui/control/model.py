"""The model in use: finding it on disk, loading, switching and unloading."""

from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Literal

from PySide6.QtCore import QObject, Signal

from app import wording
from app.engine import events
from app.engine.jobs import Load, Unload
from app.engine.options import ModelSpec, Sampling
from app.errors import UserError
from app.models.catalogue import PairedDrafter, find_entry, recommended
from app.models.defaults import Defaults, model_defaults
from app.models.resolve import NotDownloadedError, drafter_offer, resolve_spec
from app.models.sizes import format_size
from app.settings import Settings
from app.ui.background import Background
from app.ui.bridge import Bridge
from app.ui.control.crash_guard import CrashGuard
from app.ui.control.notices import Note, Notices, Offer
from app.ui.control.preferences import Preferences

TOPIC = "model"
DRAFTER_TOPIC = "drafter"


def short_name(model: str) -> str:
    entry = find_entry(model)
    return entry.name if entry else PurePath(model).name or model


@dataclass(frozen=True)
class Found:
    """A model on disk, with what goes with it."""

    ref: str  # as kept in the settings
    spec: ModelSpec
    defaults: Defaults
    notices: list[str]
    missing_drafter: PairedDrafter | None


def find(model: str, drafter: str, settings: Settings) -> Found:
    folders = settings.model_folders
    spec, notices = resolve_spec(model, drafter, settings.bits, settings.kernels, folders)
    missing = drafter_offer(spec.target, folders) if drafter == "auto" else None
    return Found(model, spec, model_defaults(spec.target), notices, missing)


class ModelControl(QObject):
    changed = Signal()
    progressed = Signal()
    settled = Signal(str)  # a load is over: why it failed, or "" if it succeeded or was stopped
    download_wanted = Signal(str, bool)  # a repository, and whether to use it as the model

    def __init__(
        self, bridge: Bridge, preferences: Preferences, notices: Notices, background: Background
    ) -> None:
        super().__init__()
        self._bridge, self._preferences = bridge, preferences
        self._notices, self._background = notices, background
        self._guard = CrashGuard()
        self._attempt = 0  # tells the latest request from those that it overtook
        self._job: int | None = None
        self._launch_drafter: str | None = None
        self._finding: str | None = None
        self.found: Found | None = None  # loaded, loading, or unloaded and ready to load again
        self.info: events.ModelInfo | None = None
        self.progress: tuple[str, float | None] = ("", None)
        preferences.changed.connect(self._follow_settings)

    @property
    def state(self) -> Literal["none", "loading", "ready"]:
        if self._finding or self._job is not None:
            return "loading"
        return "ready" if self.info else "none"

    @property
    def name(self) -> str:
        ref = self._finding or (self.found.ref if self.found else "")
        return short_name(ref) if ref else ""

    @property
    def defaults(self) -> Defaults:
        return self.found.defaults if self.found else Defaults(Sampling(), None)

    def start(self, model: str | None, drafter: str | None) -> None:
        """Loads the model named at launch, else the last one, else the recommended if on disk."""
        self._launch_drafter = drafter
        last = self._preferences.current.model
        suspect = self._guard.suspect(self._notices.warn)
        if model:
            self.load(model)
            return
        if last and last != suspect:
            self.load(last)
        elif not suspect:
            self._load_if_present(recommended().id)
        if suspect:
            text = (
                f"KFlash Chat closed while it was loading {short_name(suspect)}, so it was not "
                "loaded again. It may need more memory than is free."
            )
            offer = Offer("Load anyway", partial(self.load, suspect))
            self._notices.post(Note(text, offer=offer, topic="crash"))

    def load(self, model: str) -> None:
        self._attempt += 1
        self._finding = model
        self.progress = ("Finding the model", None)
        self._notices.dismiss(TOPIC)
        self._notices.dismiss(DRAFTER_TOPIC)
        self._background.run(
            partial(find, model, self._drafter, self._preferences.current),
            partial(self._submit, self._attempt),
            partial(self._not_found, self._attempt),
        )
        self.changed.emit()

    def reload(self) -> None:
        """Picks up a new drafter or engine setting, if a model is in use."""
        if self.state != "none" and (ref := self._finding or (self.found and self.found.ref)):
            self.load(ref)

    def offer_reload(self, why: str) -> None:
        """Asks first, since loading again would stop the replies in progress."""
        text = f"{why} Load the model again to use it."
        self._notices.post(Note(text, "info", Offer("Load again", self.reload), DRAFTER_TOPIC))

    def wake(self) -> bool:
        """Whether a model is loaded or on its way; one that was unloaded is loaded again."""
        if self.state == "none" and self.found:
            self.load(self.found.ref)
        elif self.state == "none":
            text = "No model is loaded. Choose one at the top of the window."
            self._notices.post(Note(text, topic=TOPIC))
        return self.state != "none"

    def stop_loading(self) -> None:
        self._attempt += 1
        self._finding = None
        if self._job is not None:
            self._bridge.worker.cancel(self._job)
        else:
            self._settle("")

    def unload(self) -> None:
        self.stop_loading()
        self.info = None
        self._bridge.worker.submit(Unload())
        self.changed.emit()

    @property
    def _drafter(self) -> str:
        return self._launch_drafter or self._preferences.current.drafter

    def _follow_settings(self, before: Settings) -> None:
        now = self._preferences.current
        if now.drafter != before.drafter:
            self._launch_drafter = None
        if (now.drafter, now.bits, now.kernels) != (before.drafter, before.bits, before.kernels):
            self.reload()

    def _load_if_present(self, model: str) -> None:
        self._background.run(
            partial(find, model, self._drafter, self._preferences.current),
            partial(self._submit, self._attempt),
            lambda _missing: None,  # a first launch: the welcome page offers the download
        )

    def _not_found(self, attempt: int, error: UserError) -> None:
        if attempt != self._attempt:
            return
        self._finding = None
        offer = None
        if isinstance(error, NotDownloadedError):
            offer = Offer("Download", partial(self.download_wanted.emit, error.repo_id, True))
        self._notices.post(Note(str(error), "error", offer, TOPIC))
        self._settle(str(error))

    def _submit(self, attempt: int, found: Found) -> None:
        if attempt != self._attempt:
            return
        if self._job is not None:
            self._bridge.worker.cancel(self._job)
        self._finding, self.found, self.info = None, found, None
        self.progress = ("Loading the model", None)
        self._guard.arm(found.ref)
        self._job = self._bridge.submit(Load(found.spec), partial(self._hear, found))
        self.changed.emit()

    def _hear(self, found: Found, event: events.Event) -> None:
        if event.job != self._job:
            return
        if isinstance(event, events.Progress):
            self.progress = (wording.stage(event.stage), event.fraction)
            self.progressed.emit()
        elif isinstance(event, events.FinalEvent):
            self._job = None
            self._guard.disarm()
            if isinstance(event, events.Loaded):
                self._adopt(found, event.model)
            else:
                self._bridge.worker.submit(Unload())  # the model before may still be in memory
            problem = event.message if isinstance(event, events.Failed) else ""
            if problem:
                self._notices.post(Note(problem, "error", topic=TOPIC))
            self._settle(problem)

    def _adopt(self, found: Found, info: events.ModelInfo) -> None:
        self.info = info
        self._preferences.update(model=found.ref)
        texts = [*found.notices, *map(wording.problem, info.problems)]
        if missing := found.missing_drafter:
            texts = [text for text in texts if missing.id not in text]  # worded for a terminal
            advice = f"{self.name} can reply faster with its drafter."
            self._notices.post(Note(advice, "info", self.drafter_offer, DRAFTER_TOPIC, 30_000))
        if texts:
            self._notices.post(Note("\n".join(texts), topic=TOPIC))

    @property
    def drafter_offer(self) -> Offer | None:
        """The download of the drafter that is paired with this model, if it is not on disk."""
        if not (self.found and (drafter := self.found.missing_drafter)):
            return None
        label = f"Download drafter ({format_size(drafter.download_bytes)})"
        return Offer(label, partial(self.download_wanted.emit, drafter.id, False))

    def _settle(self, problem: str) -> None:
        self.changed.emit()
        if self.state != "loading":
            self.settled.emit(problem)
