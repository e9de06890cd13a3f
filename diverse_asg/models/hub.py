"""The published models' files: from the Hugging Face cache if they are there, else downloaded at a pinned commit."""

from __future__ import annotations

import errno
import hashlib
import json
import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from http.client import responses
from pathlib import Path
from threading import Thread
from typing import Any

from diverse_asg.errors import InputError

log = logging.getLogger(__name__)

ENCODER = "google/siglip-base-patch16-224"
DETECTOR = "google/owlvit-base-patch32"
LANGUAGE_MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
SMALL_LANGUAGE_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"  # the base of adapters with a bridge
CONFIG, WEIGHTS = "config.json", "model.safetensors"
TOKENIZER, TOKENIZER_CONFIG = "tokenizer.json", "tokenizer_config.json"
INDEX = f"{WEIGHTS}.index.json"  # stands in place of `WEIGHTS`, and lists its shards
TIMEOUT, MAX_TIMEOUT = 5, 20  # seconds for the hub's first answer
# By name, since the client's transport is requests or httpx, depending on its release.
NO_NETWORK = {"ConnectionError", "TimeoutError", "Timeout", "TransportError", "FileMetadataError"}


class Unavailable(InputError):
    """A model is not cached, and the hub cannot be reached or offline mode is on."""


@dataclass(frozen=True)
class PinnedRevision:
    commit: str
    fingerprint: str  # of the weights at that commit
    megabytes: int
    tokenizer: tuple[str, ...]


PINS = {
    ENCODER: PinnedRevision(
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed", "f414a02105f3e019", 813, (TOKENIZER_CONFIG, "spiece.model")
    ),
    DETECTOR: PinnedRevision(
        "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
        "124d53755f5cbf13",
        613,
        (TOKENIZER_CONFIG, "vocab.json", "merges.txt"),
    ),
    LANGUAGE_MODEL: PinnedRevision("753c1752602b5e739af7a7fa6947a635051897a3", "90c2b5de3cf47b85", 1015, (TOKENIZER,)),
    SMALL_LANGUAGE_MODEL: PinnedRevision(
        "d039ab0d4b9311b617e8ffec1d06c8464364aeb3", "cacde20703b9f51e", 513, (TOKENIZER,)
    ),
}


def weight_files(folder: Path) -> list[str]:
    """The one file, or else the shards that the index lists."""
    if (folder / WEIGHTS).is_file() or not (folder / INDEX).is_file():
        return [WEIGHTS]
    try:
        shards = sorted(set(json.loads((folder / INDEX).read_bytes())["weight_map"].values()))
        if shards and all(Path(shard).name == shard for shard in shards):
            return shards
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise InputError(f"{folder / INDEX}: damaged; its weight_map must name files beside it")


def fingerprint(*files: Path) -> str:
    """Hashes 64 evenly spaced blocks of each: any retraining changes them, and a whole file would take a second."""
    digest = hashlib.sha256()
    for path in files:
        digest.update(str(size := path.stat().st_size).encode())
        with path.open("rb") as file:
            for block in range(64):
                file.seek(size * block // 64)
                digest.update(file.read(4096))
    return digest.hexdigest()[:16]


def fetch(name: str, files: Sequence[str], remedy: str = "") -> Path:
    """A folder that holds these files of the model. `remedy` tells the user how to do without the hub.

    If the model has no `WEIGHTS`, its shards stand for that.
    """
    pin, missing = PINS.get(name), list(files)
    commit = pin.commit if pin else None
    try:
        if WEIGHTS in files and (index := _cached(name, [INDEX], commit)):
            files = [*(file for file in files if file != WEIGHTS), *weight_files(index[INDEX].parent)]
        cached = _cached(name, files, commit)
        if not (missing := [file for file in files if file not in cached]):
            return cached[files[0]].parent
        if pin and (folder := _same_weights_on_main(name, files, pin)):
            return folder
        _check_hub_reachable(name, commit)
        if any(file.endswith(".safetensors") for file in missing):
            log.warning("downloading %s%s, once", name, f" ({pin.megabytes} MB)" if pin else "")
        return [_download(name, file, commit) for file in files][-1]
    except Exception as error:  # the client passes on its transport's errors too
        state = "is not a folder, is not cached" if missing == list(files) else f"lacks {', '.join(missing)}"
        message = f"{name} {state} and cannot be downloaded: {_cause(error)}" + (f"; {remedy}" if remedy else "")
        raise (Unavailable if _is_no_network(error) else InputError)(message) from error


def download(name: str) -> Path:
    """All that any command reads of a model. One without a pin is the base of an adapter."""
    folder = fetch(name, (CONFIG, WEIGHTS))
    fetch(name, (CONFIG, *(PINS[name].tokenizer if name in PINS else [TOKENIZER])))
    return folder


def _download(name: str, file: str, commit: str | None) -> Path:
    """Returns the folder."""
    try:
        return Path(_client().hf_hub_download(name, file, revision=commit)).parent
    except _client().errors.EntryNotFoundError as error:
        if file != WEIGHTS or name in PINS or isinstance(error, _client().errors.LocalEntryNotFoundError):
            raise
    return [_download(name, shard, commit) for shard in weight_files(_download(name, INDEX, commit))][-1]


def _client() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read on import
    import huggingface_hub

    return huggingface_hub


def _cached(name: str, files: Sequence[str], revision: str | None) -> dict[str, Path]:
    found = {file: _client().try_to_load_from_cache(name, file, revision=revision) for file in files}
    return {file: Path(path) for file, path in found.items() if isinstance(path, str)}


def _same_weights_on_main(name: str, files: Sequence[str], pin: PinnedRevision) -> Path | None:
    """Other programs download `main`, which may be a later commit that left the weights alone."""
    cached = _cached(name, (*files, WEIGHTS), "main")
    whole = cached.keys() == {*files, WEIGHTS}
    return cached[WEIGHTS].parent if whole and fingerprint(cached[WEIGHTS]) == pin.fingerprint else None


def _check_hub_reachable(name: str, commit: str | None) -> None:
    """Raises soon if the hub does not answer, where a download would retry for minutes.

    The client's time-out does not cover the name look-up and starts anew for each address, so a thread is timed.
    """
    client, answer = _client(), Future[object]()
    url = client.hf_hub_url(name, CONFIG, revision=commit)
    seconds = min(float(os.environ.get("HF_HUB_ETAG_TIMEOUT") or TIMEOUT), MAX_TIMEOUT)

    def ask() -> None:
        try:
            answer.set_result(client.get_hf_file_metadata(url, timeout=seconds))
        except Exception as error:
            answer.set_exception(error)

    Thread(target=ask, daemon=True).start()
    answer.result(seconds)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for link in _chain(error) for kind in type(link).__mro__}


def _is_no_network(error: BaseException) -> bool:
    return bool(_kinds(error) & NO_NETWORK)


def _cause(error: BaseException) -> str:
    """The client wraps most failures in advice to check the connection, so the cause is read from below it."""
    kinds, links = _kinds(error), list(_chain(error))
    if "OfflineModeIsEnabled" in kinds:
        return "offline mode is on (HF_HUB_OFFLINE)"
    if "HFValidationError" in kinds:
        return "no model on the hub can have that name"
    if "FileMetadataError" in kinds:
        return "something other than the hub answered, such as a network's login page"
    for link in links:
        if status := getattr(getattr(link, "response", None), "status_code", None):
            advice = ", so try again later" if status == 429 or status >= 500 else ""
            return f"the hub answered HTTP {status} {responses.get(status, '')}".rstrip() + advice
    root = links[-1]
    if isinstance(root, OSError) and root.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{root.strerror} for {_client().constants.HF_HUB_CACHE} (HF_HOME moves that cache)"
    words = str(root).strip().partition("\n")[0]
    if _is_no_network(error):
        return f"the hub cannot be reached ({words or 'no answer'})"
    return words or type(root).__name__
