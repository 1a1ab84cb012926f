"""The model in use: finding it on disk, loading, switching and unloading."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath
from typing import Any, Literal

from PySide6.QtCore import QObject, Signal

from app import paths, wording
from app.engine import events
from app.engine.jobs import Load, ResetBudget, Task, Unload
from app.engine.options import Sampling
from app.errors import UserError
from app.i18n import _
from app.models.catalogue import find_entry, recommended
from app.models.defaults import Defaults, model_defaults
from app.models.machine import format_size
from app.models.problems import Remedy, remedy_for
from app.models.resolve import Resolved, resolve
from app.settings import ModelOptions, Settings
from app.stored import StoredJson
from app.ui.background import Background
from app.ui.bridge import Bridge
from app.ui.state.notices import Note, Notices, Offer
from app.ui.state.preferences import Preferences

TOPIC = "model"
DRAFTER_TOPIC = "drafter"
GUARD_VERSION = 1


def short_name(model: str) -> str:
    entry = find_entry(model)
    return entry.name if entry else PurePath(model).name or model


@dataclass(frozen=True)
class Found(Resolved):
    """A model on disk, with what goes with it."""

    ref: str  # as kept in the settings
    defaults: Defaults


def find(model: str, drafter: str | None, settings: Settings) -> Found:
    resolved = resolve(settings, model, drafter)
    return Found(**vars(resolved), ref=model, defaults=model_defaults(resolved.spec.target))


class CrashGuard(StoredJson[str]):
    """Remembers a load in progress, so that a model that kills the app is not loaded again."""

    def __init__(self) -> None:
        path = paths.data_dir() / "loading.json"
        super().__init__(path, _("model loading"), GUARD_VERSION, lambda found: str(found["model"]))

    def suspect(self, notify: Callable[[str], None]) -> str | None:
        """The model whose load never ended."""
        return self.load(notify)

    def arm(self, model: str) -> None:
        with suppress(UserError):  # the chat store reports an unwritable folder; load anyway
            self.save({"model": model})

    def disarm(self) -> None:
        with suppress(OSError):
            self.path.unlink(missing_ok=True)


class ModelControl(QObject):
    changed = Signal()
    progressed = Signal()
    settled = Signal(str)  # a load is over: why it failed, or "" if it succeeded or was stopped
    download_wanted = Signal(str, bool)  # a repository, and whether to use it as the model
    library_wanted = Signal()
    settings_wanted = Signal()

    def __init__(
        self, bridge: Bridge, preferences: Preferences, notices: Notices, background: Background
    ) -> None:
        super().__init__()
        self._bridge, self._preferences = bridge, preferences
        self._notices, self._background = notices, background
        self._guard = CrashGuard()
        self._attempt = 0  # tells the latest request from those that it overtook
        self._job: int | None = None
        self._launch_drafter: str | None = None  # from --drafter, for the first model only
        self._suspect: Found | None = None  # the app closed while it was loading this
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
    def was_never_chosen(self) -> bool:
        return self.state == "none" and not self._preferences.current.model

    @property
    def name(self) -> str:
        ref = self._finding or (self.found.ref if self.found else "")
        return short_name(ref) if ref else ""

    @property
    def defaults(self) -> Defaults:
        return self.found.defaults if self.found else Defaults(Sampling(), None)

    @property
    def chosen(self) -> Found | None:
        """The model whose options are shown, even one that crashed: they may be why it did."""
        return self.found or self._suspect

    @property
    def options(self) -> ModelOptions:
        return self._preferences.current.options_for(self.chosen.key if self.chosen else "")

    def set_options(self, **fields: Any) -> None:
        """Remembers them for the chosen model, and loads it again if it is in use."""
        if self.chosen and (options := replace(self.options, **fields)) != self.options:
            remembered = {**self._preferences.current.model_options, self.chosen.key: options}
            self._preferences.update(model_options=remembered)
            if "drafter" in fields:
                self._launch_drafter = None
            self.reload()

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
            self._find_quietly(recommended().id, partial(self._submit, self._attempt))
        if suspect:
            self._find_quietly(suspect, self._keep_suspect)
            text = _(
                "KFlash Chat closed while it was loading {name}, so it was not loaded again. "
                "It may need more memory than is free."
            ).format(name=short_name(suspect))
            offer = Offer(_("Load anyway"), partial(self.load, suspect))
            self._notices.post(Note(text, offer=offer, topic="crash"))

    def load(self, model: str) -> None:
        if self.found and self.found.ref != model:
            self._launch_drafter = None
        self._attempt += 1
        self._finding = model
        self.progress = (_("Finding the model"), None)
        self._notices.dismiss(TOPIC)
        self._notices.dismiss(DRAFTER_TOPIC)
        self._background.run(
            partial(find, model, self._launch_drafter, self._preferences.current),
            partial(self._submit, self._attempt),
            partial(self._not_found, self._attempt),
        )
        self.changed.emit()

    def reload(self) -> None:
        """Picks up a new drafter or engine setting, if a model is in use."""
        if self.state != "none" and (ref := self._finding or (self.found and self.found.ref)):
            self.load(ref)

    def lacks_drafter(self, repo_id: str) -> bool:
        """Whether the model was loaded without this drafter only because it was not on disk."""
        if not self.found:
            return False
        remedies = [notice.remedy for notice in self.found.notices]
        missing = self.found.missing_drafter
        return Remedy("download", repo_id) in remedies or bool(missing and missing.id == repo_id)

    def offer_reload(self) -> None:
        """Asks first, since loading again would stop the replies in progress."""
        text = _("The drafter is downloaded. Load the model again to use it.")
        self._notices.post(Note(text, "info", Offer(_("Load again"), self.reload), DRAFTER_TOPIC))

    def wake(self) -> bool:
        """Whether a model is loaded or on its way; one that was unloaded is loaded again."""
        if self.state == "none" and self.found:
            self.load(self.found.ref)
        elif self.state == "none":
            text = _("No model is loaded. Choose a model first.")
            offer = Offer(_("Open the library"), self.library_wanted.emit)
            self._notices.post(Note(text, offer=offer, topic=TOPIC))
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

    def reset_learning(self) -> None:
        """Resets the loaded model's budget, and clears every model's recycling memory."""
        if self.state != "none":
            self._bridge.worker.submit(ResetBudget())
        self._forget_text()
        text = _("KFlash has forgotten what it learned, and will learn it again as you chat.")
        self._notices.post(Note(text, "info", lasts_ms=6000))

    def _forget_text(self) -> None:
        """A reply in progress adds to the memory as it ends, so the files go again after it."""
        from app.engine.drafters.memory import forget_all  # slow to import, and rarely needed

        def hear(event: events.Event) -> None:
            if isinstance(event, events.FinalEvent):
                forget_all(paths.data_dir())

        forget_all(paths.data_dir())
        self._bridge.submit(Task(lambda scheduler, _report: scheduler.memory.clear()), hear)

    def _follow_settings(self, before: Settings) -> None:
        now = self._preferences.current
        if before.remember_text and not now.remember_text:
            self._forget_text()
        if now.kernels != before.kernels:
            self.reload()

    def _find_quietly(self, model: str, then: Callable[[Found], None]) -> None:
        """For a model that the user did not ask for, so that its absence is no error."""
        work = partial(find, model, self._launch_drafter, self._preferences.current)
        self._background.run(work, then, lambda _missing: None)

    def _keep_suspect(self, found: Found) -> None:
        self._suspect = found
        self.changed.emit()

    def _not_found(self, attempt: int, error: UserError) -> None:
        if attempt != self._attempt:
            return
        self._finding = None
        offer = self._library_offer
        if (remedy := remedy_for(error)) and remedy.code == "download":
            offer = Offer(_("Download"), partial(self.download_wanted.emit, remedy.repo_id, True))
        self._notices.post(Note(str(error), "error", offer, TOPIC))
        self._settle(str(error))

    def _submit(self, attempt: int, found: Found) -> None:
        if attempt != self._attempt:
            return
        if self._job is not None:
            self._bridge.worker.cancel(self._job)
        self._finding, self.found, self.info = None, found, None
        self.progress = (_("Loading the model"), None)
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
                self._notices.post(Note(problem, "error", self._library_offer, TOPIC))
            self._settle(problem)

    def _adopt(self, found: Found, info: events.ModelInfo) -> None:
        self.info = info
        self._preferences.update(model=found.ref)
        if found.missing_drafter:
            advice = _("{name} can reply faster with its drafter.").format(name=self.name)
            self._notices.post(Note(advice, "info", self.drafter_offer, DRAFTER_TOPIC, 30_000))
        for text, remedy in found.notices:
            offer = Offer(_("Choose a drafter"), self.settings_wanted.emit)
            if remedy and remedy.code == "download":
                fetch = partial(self.download_wanted.emit, remedy.repo_id, False)
                offer = Offer(_("Download drafter"), fetch)
            self._notices.post(Note(text, offer=offer, topic=DRAFTER_TOPIC))
        if info.problems:
            text = "\n".join(map(wording.problem, info.problems))
            self._notices.post(Note(text, offer=self._override_offer(info), topic=TOPIC))

    def _override_offer(self, info: events.ModelInfo) -> Offer | None:
        """The self-check's notice is the only place for this rare choice, and for undoing it."""
        if events.can_be_overridden(info.tree_refusal):
            return Offer(_("Use KFlash anyway"), partial(self.set_options, ignore_self_check=True))
        if any(problem.code == "self_check_ignored" for problem in info.problems):
            return Offer(_("Turn it off again"), partial(self.set_options, ignore_self_check=False))
        return None

    @property
    def drafter_offer(self) -> Offer | None:
        """The download of the drafter that is paired with this model, if it is not on disk."""
        if not (self.found and (drafter := self.found.missing_drafter)):
            return None
        label = _("Download drafter ({size})").format(size=format_size(drafter.download_bytes))
        return Offer(label, partial(self.download_wanted.emit, drafter.id, False))

    @property
    def _library_offer(self) -> Offer:
        return Offer(_("Open the library"), self.library_wanted.emit)

    def _settle(self, problem: str) -> None:
        self.changed.emit()
        if self.state != "loading":
            self.settled.emit(problem)
