"""Asking Hugging Face for a model's files, with its failures put into words."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import httpx2
from huggingface_hub import HfApi, errors, get_hf_file_metadata, get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from app.errors import UserError
from app.models.checkpoints import GGUF, NOT_SAFETENSORS, SMALL_FILES, weight_names

ANSWER_TIMEOUT_S = 10
STALL_TIMEOUT_S = 30


class ConnectionLostError(UserError):
    """Trying again may work."""


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    etag: str  # a hash of the content, and the file's name in the cache
    size: int


def list_files(repo_id: str) -> tuple[str, list[RemoteFile]]:
    """The newest commit, and those of its files that loading needs."""
    with _explained(repo_id):
        info = HfApi(_endpoint()).model_info(repo_id, timeout=ANSWER_TIMEOUT_S)
        commit = _hash(info.sha)
        names = _needed(repo_id, [file.rfilename for file in info.siblings or ()])
        with ThreadPoolExecutor(8) as pool:
            return commit, list(pool.map(partial(_describe, repo_id, commit), names))


def stream(repo_id: str, file: RemoteFile, start: int) -> Iterator[bytes]:
    """The file's bytes from `start` on."""
    headers = {**build_hf_headers(), "Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
    timeout = httpx2.Timeout(STALL_TIMEOUT_S, connect=ANSWER_TIMEOUT_S)
    with (
        _explained(repo_id),
        get_session().stream(
            "GET", file.url, headers=headers, timeout=timeout, follow_redirects=True
        ) as response,
    ):
        hf_raise_for_status(response)
        surplus = 0 if response.status_code == 206 else start  # some proxies ignore Range
        for chunk in response.iter_bytes():
            yield chunk[surplus:]
            surplus = max(0, surplus - len(chunk))


def _endpoint() -> str | None:
    return os.environ.get("HF_ENDPOINT", "").rstrip("/") or None


def _needed(repo_id: str, names: list[str]) -> list[str]:
    weights = weight_names(names)
    if weights and "config.json" in names:
        return sorted(filter(SMALL_FILES.fullmatch, names)) + weights
    problem = "it has no config.json" if weights else NOT_SAFETENSORS
    if any(name.endswith(".gguf") for name in names):
        problem = GGUF
    raise UserError(f"{repo_id} cannot be used: {problem}. Look for it under mlx-community.")


def _describe(repo_id: str, commit: str, name: str) -> RemoteFile:
    url = hf_hub_url(repo_id, name, revision=commit, endpoint=_endpoint())
    metadata = get_hf_file_metadata(url, timeout=ANSWER_TIMEOUT_S, endpoint=_endpoint())
    if metadata.size is None:
        raise ValueError(f"no size for {name}")
    return RemoteFile(name, url, _hash(metadata.etag), metadata.size)


def _hash(value: str | None) -> str:
    """These become file names, so nothing else is let through."""
    if not value or not re.fullmatch(r"[0-9A-Za-z-]{8,128}", value):
        raise ValueError(f"not a hash: {value!r}")
    return value


@contextmanager
def _explained(repo_id: str) -> Iterator[None]:
    try:
        yield
    except errors.OfflineModeIsEnabled as error:
        raise UserError(f"HF_HUB_OFFLINE is set. Unset it to download {repo_id}.") from error
    except errors.GatedRepoError as error:
        raise UserError(
            f"{repo_id} is gated. Accept its terms on huggingface.co, then set HF_TOKEN."
        ) from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403, 404):
            raise UserError(
                f"Hugging Face has no model {repo_id} that you can download. "
                "Check the name, or set HF_TOKEN if it is private."
            ) from error
        raise ConnectionLostError(
            f"Hugging Face answered with error {status} for {repo_id}. Try again later."
        ) from error
    except httpx2.HTTPError as error:
        raise ConnectionLostError(
            f"Could not reach Hugging Face to download {repo_id}. Check the network connection "
            "and try again; what has arrived is kept."
        ) from error
    except (ValueError, TypeError, LookupError, errors.FileMetadataError) as error:
        raise UserError(
            f"The answer about {repo_id} did not come from Hugging Face. "
            "Check for a proxy or a network's sign-in page."
        ) from error
