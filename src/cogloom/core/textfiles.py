"""Reads text files as people really save them."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from cogloom.core.errors import InputError, suggest

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def read_bytes(path: Path, max_bytes: int) -> bytes:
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


def read_text(path: Path, max_bytes: int = 2**20) -> str:
    """The file's text with Unix line ends, whatever its encoding and this machine's locale."""
    text = _decode(_without_stray_nuls(read_bytes(path, max_bytes)))
    if text is None or "\0" in text:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.", "not-text")
    return text.replace("\ufeff", "").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def write_file(path: Path, content: str | bytes, advice: str = "Choose another place.") -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. {advice}") from error


def _without_stray_nuls(data: bytes) -> bytes:
    """A crash leaves stray NULs in a UTF-8 log. UTF-16 has far more, and mostly not side by side."""
    if b"\0" not in data or data.startswith(tuple(mark for mark, _ in _MARKS)):
        return data
    is_stray = len(re.findall(b"\0+", data)) * 50 < len(data) and data.decode(errors="ignore").encode() == data
    return data.replace(b"\0", b"") if is_stray else data


def _decode(data: bytes) -> str | None:
    marked = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    if marked or b"\0" not in data:
        try:
            return data.decode(marked or "utf-8")
        except UnicodeDecodeError:
            if marked:
                return None
    # In Western text accents stand among plain letters, and on a few of them a detector often errs.
    if b"\0" not in data and _mostly_lone_accents(data):
        return data.decode("cp1252", errors="replace")
    from charset_normalizer import from_bytes

    guess = from_bytes(data).best()
    return None if guess is None else str(guess)


def _mostly_lone_accents(data: bytes) -> bool:
    high = [index for index, byte in enumerate(data[:100_000]) if byte > 127]
    paired = sum(data[index + 1 : index + 2] > b"\x7f" for index in high)
    return paired * 3 <= len(high)
