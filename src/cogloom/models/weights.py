"""Finds a local model's GGUF file, downloading and converting it the first time."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub import constants
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import Progress

from cogloom.core.errors import CogloomError, SetupError, describe
from cogloom.core.values import shorten

_PREFERRED = ("q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0")


def cached_path(repository: str) -> Path:
    """Models are kept per user and not per project, so that each is downloaded once."""
    folder = Path(os.environ.get("COGLOOM_CACHE") or user_cache_path("cogloom")) / "models" / "v1"
    return folder / f"{repository.replace('/', '--')}.gguf"


def fetch(name: str) -> Path:
    """Only a finished file ever has the final name, so an interruption at any point leaves nothing broken."""
    if name.lower().endswith(".gguf"):
        return Path(name)
    target = cached_path(name)
    if target.exists():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():
                work = target.with_suffix(".partial")
                _download(name, work).replace(target)
                shutil.rmtree(work)
    except CogloomError:
        raise
    except Exception as error:
        raise SetupError(
            f"local:{name} could not be fetched from the Hugging Face hub ({shorten(describe(error), 200)}). "
            "Check its name, the network and the free disk space, or name a file: local:path/to/model.gguf."
        ) from error
    return target


def _download(repository: str, work: Path) -> Path:
    from cogloom.models import convert

    constants.HF_HUB_DISABLE_TELEMETRY = True
    console = Console(stderr=True, markup=False, highlight=False)
    files = hub.list_repo_files(repository)
    console.print(f"Fetching {repository} into {work.parent}. This happens once.", soft_wrap=True)

    def get(file: str) -> Path:
        return Path(hub.hf_hub_download(repository, file, local_dir=work))

    if ready := [file for file in files if file.endswith(".gguf") and "-of-" not in file and "mmproj" not in file]:
        return get(next((file for kind in _PREFERRED for file in ready if kind in file.lower()), ready[0]))
    for file in convert.DESCRIPTION_FILES:
        get(file)
    convert.require_convertible(work, repository)
    for file in files:
        if file.endswith(".safetensors") and "/" not in file:
            get(file)
    with Progress(console=console) as progress:
        task = progress.add_task("Converting")
        convert.convert(
            work, work / "converted", lambda done, total: progress.update(task, completed=done, total=total)
        )
    return work / "converted"
