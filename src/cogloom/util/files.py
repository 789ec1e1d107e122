"""Reads text files as people really save them."""

import io
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TextIO

from cogloom.util.errors import InputError, suggest

_UNLIKELY = ("utf-7", "hz", "iso2022_jp_2", "iso2022_kr")  # Plain ASCII can pass for these.
_asked_for: ContextVar[set[Path] | None] = ContextVar("asked_for", default=None)
MAX_BYTES = 2**20  # Of a file that people write by hand.


@contextmanager
def noting_reads(paths: set[Path]) -> Iterator[None]:
    """Adds to `paths` each file that is asked for inside the block, whether or not it exists."""
    token = _asked_for.set(paths)
    try:
        yield
    finally:
        _asked_for.reset(token)


def read_bytes(path: Path, max_bytes: int) -> bytes:
    paths = _asked_for.get()
    if paths is not None:
        paths.add(path.absolute())
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except FileNotFoundError:
        siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        fix = suggest(path.name, siblings, "Check the path.")
        raise InputError(f"there is no file {path}. {fix}", "no-file") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Name a file inside it.", "no-file") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}.", "no-file") from error
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than {max_bytes // 2**20} MB. Split it.", "too-large")
    return data


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Returns a file's text with Unix line ends, whatever its encoding and this machine's locale."""
    return decode_text(read_bytes(path, max_bytes), path)


def decode_text(data: bytes, path: Path) -> str:
    """Returns the bytes of a file as text with Unix line ends. Raises InputError if they are not text."""
    import chardet

    detected = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data) + 1,
        prefer_superset=True,
        exclude_encodings=_UNLIKELY,
    )
    encoding = detected["encoding"]
    text = None if encoding is None else data.decode(encoding, "replace")
    if text is None or "\0" in text:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.", "not-text")
    return text.replace("\ufeff", "").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def read_archive(path: Path, max_bytes: int = 50 * 2**20) -> io.BytesIO:
    """Reads a zip file, such as a workbook. Raises InputError if it is too large, packed or unpacked."""
    data = io.BytesIO(read_bytes(path, max_bytes))
    if sum(entry.file_size for entry in zipfile.ZipFile(data).infolist()) > 10 * max_bytes:
        raise InputError(f"{path} unpacks to more than {10 * max_bytes // 2**20} MB. Split it.", "too-large")
    return data


def write_file(path: Path, content: str | bytes, advice: str = "Choose another place.") -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. {advice}") from error


@contextmanager
def replacing(path: Path, newline: str = "\n") -> Iterator[TextIO]:
    """Opens a draft that takes the place of `path` once it is whole, so an error or a crash leaves the old file."""
    target = path.resolve()
    draft = target.with_name(f".{os.urandom(4).hex()}.partial")
    try:
        with draft.open("x", encoding="utf-8", errors="replace", newline=newline) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. It was left as it was.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def replace_file(path: Path, text: str) -> None:
    """Safely rewrites a file that the user keeps, with the kind of line end that it had."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        end = "\r\n" if path.exists() and b"\r\n" in path.read_bytes() else "\n"
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error
    with replacing(path, end) as file:
        file.write(text)
