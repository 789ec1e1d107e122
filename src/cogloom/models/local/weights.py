"""Finds a local model's files, downloading and converting them the first time."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import Progress

from cogloom.util.errors import CogloomError, SetupError, describe
from cogloom.util.values import shorten

_PREFERRED = ("q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0")
_ENCODER_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx", "model.safetensors")


def cached_path(repository: str, suffix: str = ".gguf") -> Path:
    """Returns where a model is kept. That is per user and not per project, so that each is downloaded once."""
    folder = Path(os.environ.get("COGLOOM_CACHE") or user_cache_path("cogloom")) / "models" / "v1"
    return folder / f"{repository.replace('/', '--')}{suffix}"


def fetch(name: str) -> Path:
    """Returns the path of a chat model's GGUF file."""
    if name.lower().endswith(".gguf"):
        return Path(name)
    return _download_once(name, cached_path(name), _download_chat_model, "gguf")


def fetch_embedder(name: str) -> Path:
    """Returns an embedder's ONNX or safetensors file, which has a tokenizer.json beside it or in the folder above."""
    if name.lower().endswith(".onnx"):
        return Path(name)
    folder = _download_once(name, cached_path(name, ".embedder"), _download_embedder, "onnx")
    return next(folder.glob("model.*"), folder / "model.onnx")


def _download_once(name: str, target: Path, download: Callable[[str, Path], Path], kind: str) -> Path:
    """Downloads a model to `target`, unless it is there already.

    Only what is finished ever has the final name, so an interruption at any point leaves nothing broken.
    """
    if target.exists():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():
                work = target.with_suffix(".partial")
                download(name, work).replace(target)
                shutil.rmtree(work)
    except CogloomError:
        raise
    except Exception as error:
        raise SetupError(
            f"local:{name} could not be fetched from the Hugging Face hub ({shorten(describe(error), 200)}). "
            f"Check its name, the network and the free disk space, or name a file: local:path/to/model.{kind}."
        ) from error
    return target


def _begin_download(repository: str, work: Path) -> tuple[Console, list[str]]:
    """Tells the user of a download. Returns the console that it told them on, and the repository's files."""
    from huggingface_hub import constants, list_repo_files

    constants.HF_HUB_DISABLE_TELEMETRY = True
    console = Console(stderr=True, markup=False, highlight=False)
    files = list_repo_files(repository)
    console.print(f"Fetching {repository} into {work.parent}. This happens once.", soft_wrap=True)
    return console, files


def _download_file(repository: str, work: Path, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file, local_dir=work))


def _download_embedder(repository: str, work: Path) -> Path:
    _, files = _begin_download(repository, work)
    model = next((file for file in _ENCODER_FILES if file in files), None)
    if model is None or "tokenizer.json" not in files:
        raise SetupError(f"{repository} lacks tokenizer.json, or a model as ONNX or safetensors. Name another.")
    (work / "done").mkdir(parents=True, exist_ok=True)
    _download_file(repository, work, model).replace(work / "done" / f"model{Path(model).suffix}")
    for file in {"tokenizer.json", "config.json"}.intersection(files):
        _download_file(repository, work, file).replace(work / "done" / file)
    return work / "done"


def _download_chat_model(repository: str, work: Path) -> Path:
    """Downloads a repository's GGUF file, or else its checkpoint, which it converts."""
    from cogloom.models.local import convert

    console, files = _begin_download(repository, work)
    gguf_file = _choose_gguf(files)
    if gguf_file:
        return _download_file(repository, work, gguf_file)

    for file in convert.DESCRIPTION_FILES:
        _download_file(repository, work, file)
    convert.require_convertible(work, repository)
    for file in files:
        if (file.endswith(".safetensors") and "/" not in file) or file == convert.TEMPLATE_FILE:
            _download_file(repository, work, file)
    with Progress(console=console) as progress:
        task = progress.add_task("Converting")
        convert.convert(
            work, work / "converted", lambda done, total: progress.update(task, completed=done, total=total)
        )
    return work / "converted"


def _choose_gguf(files: list[str]) -> str | None:
    """Returns the GGUF file that holds a whole model in the most preferred quantisation."""
    whole = [file for file in files if file.endswith(".gguf") and "-of-" not in file and "mmproj" not in file]
    for kind in _PREFERRED:
        for file in whole:
            if kind in file.lower():
                return file
    return whole[0] if whole else None
