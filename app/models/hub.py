"""Requests to Hugging Face, or to a mirror of it, with their failures put into words."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial

import httpx2
import huggingface_hub as hf
import socksio
from huggingface_hub import constants, errors
from huggingface_hub.utils import (  # type: ignore[attr-defined]
    build_hf_headers,
    hf_raise_for_status,
    parse_ratelimit_headers,
)

from app.i18n import _
from app.models.checkpoints import SMALL_FILES, weight_names
from app.models.problems import Defect, ModelError, Remedy, unusable
from app.settings import Network

HUGGING_FACE = "https://huggingface.co"
ANSWER_TIMEOUT_S = 10
STALL_TIMEOUT_S = 30
AT_ONCE = 8  # requests
PAGE_SIZE = 20  # models


class ConnectionLostError(ModelError):
    """Trying again may work."""


class RefusedError(ModelError):
    """The repository does not exist, or this user may not read it."""


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    etag: str  # a hash of the content, and the file's name in the cache
    size: int


class Hub:
    def __init__(self, network: Network) -> None:
        self._proxy = network.proxy
        endpoint = network.mirror or os.environ.get("HF_ENDPOINT") or HUGGING_FACE
        self._endpoint = endpoint.rstrip("/")
        _route_through(network.proxy)

    def search(self, words: str, cursor: str | None) -> tuple[list[hf.ModelInfo], str | None]:
        """A page of safetensors models, most downloaded first, and the next page's cursor.

        This is the request that `HfApi.list_models` makes. That method has no timeout, and sleeps
        through a rate limit for up to five minutes, where we tell the user.
        """
        query = httpx2.QueryParams(
            search=words,
            filter="safetensors",
            sort="downloads",
            limit=PAGE_SIZE,
            expand=["config", "pipeline_tag", "siblings"],
        )
        with self._explained():
            response = hf.get_session().get(
                f"{self._endpoint}/api/models?{cursor or query}",
                headers=build_hf_headers(),
                timeout=ANSWER_TIMEOUT_S,
            )
            hf_raise_for_status(response)
            # Only the link's query is kept: a mirror may pass on a link to Hugging Face itself.
            link = response.links.get("next", {}).get("url")
            following = httpx2.URL(link).query.decode() if link else None
            page = [hf.ModelInfo(**each) for each in response.json()]  # type: ignore[no-untyped-call]
            return page, following

    def describe(self, repo_id: str, *, sizes: bool = False) -> hf.ModelInfo:
        with self._explained(repo_id):
            api = hf.HfApi(self._endpoint)
            return api.model_info(repo_id, timeout=ANSWER_TIMEOUT_S, files_metadata=sizes)

    def list_files(self, repo_id: str) -> tuple[str, list[RemoteFile]]:
        """The newest commit, and those of its files that loading needs."""
        info = self.describe(repo_id)
        with self._explained(repo_id), ThreadPoolExecutor(AT_ONCE) as pool:
            commit = _hash(info.sha)
            names = [file.rfilename for file in info.siblings or ()]
            if defect := listing_problem(names):
                raise unusable(repo_id, defect)
            return commit, list(pool.map(partial(self._file, repo_id, commit), needed(names)))

    def stream(self, repo_id: str, file: RemoteFile, start: int) -> Iterator[bytes]:
        """The file's bytes from `start` on."""
        headers = {**build_hf_headers(), "Accept-Encoding": "identity"}
        if start:
            headers["Range"] = f"bytes={start}-"
        timeout = httpx2.Timeout(STALL_TIMEOUT_S, connect=ANSWER_TIMEOUT_S)
        with (
            self._explained(repo_id),
            hf.get_session().stream("GET", file.url, headers=headers, timeout=timeout) as response,
        ):
            hf_raise_for_status(response)
            surplus = 0 if response.status_code == 206 else start  # some proxies ignore Range
            for chunk in response.iter_bytes():
                yield chunk[surplus:]
                surplus = max(0, surplus - len(chunk))

    def _file(self, repo_id: str, commit: str, name: str) -> RemoteFile:
        url = hf.hf_hub_url(repo_id, name, revision=commit, endpoint=self._endpoint)
        metadata = hf.get_hf_file_metadata(url, timeout=ANSWER_TIMEOUT_S, endpoint=self._endpoint)
        if metadata.size is None:
            raise ValueError(f"no size for {name}")
        return RemoteFile(name, url, _hash(metadata.etag), metadata.size)

    @contextmanager
    def _explained(self, repo_id: str | None = None) -> Iterator[None]:
        """`repo_id` is None for a search."""
        if constants.is_offline_mode():
            text = _("KFlash Chat was started in offline mode, so it cannot reach Hugging Face.")
            raise ModelError(text, Remedy("online"))
        try:
            yield
        except errors.HfHubHTTPError as error:
            raise _refusal(error, repo_id) from error
        except (httpx2.HTTPError, httpx2.InvalidURL, socksio.SOCKSError) as error:
            if self._proxy or isinstance(error, httpx2.ProxyError | socksio.SOCKSError):
                text = _("Could not reach {host} through the proxy. Check it and try again.")
            else:
                text = _("Could not reach {host}. Check the network connection and try again.")
            host = self._endpoint.rpartition("@")[2].rpartition("//")[2]
            raise ConnectionLostError(text.format(host=host), Remedy("network")) from error
        except (ValueError, TypeError, LookupError, errors.FileMetadataError) as error:
            text = _(
                "The answer did not come from Hugging Face. Check for a network’s sign-in page, "
                "or a wrong mirror or proxy."
            )
            raise ModelError(text, Remedy("network")) from error


def needed(names: list[str]) -> list[str]:
    """Those of a repository's files that loading needs, with the weights last."""
    return sorted(filter(SMALL_FILES.fullmatch, names)) + weight_names(names)


def listing_problem(names: list[str]) -> Defect | None:
    if weight_names(names) and "config.json" in names:
        return None
    if any(name.endswith(".gguf") for name in names):
        return Defect("gguf")
    return Defect("no_config" if weight_names(names) else "not_safetensors")


@lru_cache(maxsize=1)  # changing the client cuts the downloads in progress, which then resume
def _route_through(proxy: str) -> None:
    """Without one, httpx2 takes the environment's proxy or, on a Mac, the system's."""

    def client() -> httpx2.Client:
        try:
            return httpx2.Client(proxy=proxy or None, follow_redirects=True, timeout=None)
        except (ValueError, httpx2.InvalidURL) as error:
            text = _("The proxy cannot be used: its address must begin with http:// or socks5://.")
            raise ModelError(text, Remedy("network")) from error

    hf.set_client_factory(client)


def _hash(value: str | None) -> str:
    """These become file names, so nothing else is let through."""
    if not value or not re.fullmatch(r"[0-9A-Za-z-]{8,128}", value):
        raise ValueError(f"not a hash: {value!r}")
    return value


def _refusal(error: errors.HfHubHTTPError, repo_id: str | None) -> ModelError:
    status, headers = error.response.status_code, error.response.headers
    if status == 429:
        limit = parse_ratelimit_headers(headers)
        seconds = str(limit.reset_in_seconds) if limit else headers.get("Retry-After", "")
        if re.fullmatch(r"[0-9]{1,6}", seconds):
            text = _("Hugging Face has had too many requests from you. Try again in {seconds} s.")
        else:
            text = _("Hugging Face has had too many requests from you. Try again in a few minutes.")
        return ModelError(text.format(seconds=seconds))
    if status not in (401, 403, 404):
        text = _("Hugging Face answered with error {status}. Try again later.")
        return ConnectionLostError(text.format(status=status))
    if repo_id is None and status == 401:
        return ModelError(_("Hugging Face did not accept your token."), Remedy("token"))
    if repo_id is None:
        text = _("The search was refused with error {status}. Some mirrors offer no search.")
        return ModelError(text.format(status=status), Remedy("network"))
    if isinstance(error, errors.GatedRepoError):
        text = _(
            "{name} is gated: you must accept its terms on huggingface.co, and give a token of "
            "that account."
        )
        return RefusedError(text.format(name=repo_id), Remedy("token", repo_id))
    text = _(
        "Hugging Face has no model {name} that you can download. Check the name; a private model "
        "needs your token."
    )
    return RefusedError(text.format(name=repo_id), Remedy("token"))
