"""Reads the text of an attached file, for a model that does not take the file itself."""

import base64
import mimetypes
import tempfile
from functools import lru_cache
from pathlib import Path

from cogloom.core.attachments import TEXT_TYPES, TYPES_BY_SUFFIX, Part, content_of, filename_of
from cogloom.util.values import well_formed

_SUFFIXES_BY_TYPE = {media_type: suffix for suffix, media_type in TYPES_BY_SUFFIX.items()}


def read_attachment(part: Part) -> str | None:
    """Returns the text of a file, or None if it has none, is damaged, or is of a kind that has no reader."""
    media_type, data = content_of(part)
    if not data or media_type.startswith("image/"):
        return None
    by_type = _SUFFIXES_BY_TYPE.get(media_type) or mimetypes.guess_extension(media_type) or ""
    by_name = Path(filename_of(part)).suffix.lower()
    try:
        return _read_file(data, (by_type, by_name), is_text=media_type.startswith(TEXT_TYPES))
    except Exception:  # A damaged file can make its library raise nearly anything.
        return None


@lru_cache(maxsize=4)  # Each call of a conversation has the same files.
def _read_file(data: str, suffixes: tuple[str, ...], *, is_text: bool) -> str | None:
    from cogloom.tools import pdf  # The readers are slow to import, and most runs never get here.
    from cogloom.tools.readers import READERS, Heading, read_plain

    suffix = next((each for each in suffixes if each == ".pdf" or each in READERS), "")
    if not suffix and not is_text:
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"attached{suffix}")
        path.write_bytes(base64.b64decode(data))
        if is_text:
            blocks = list(read_plain(path))
        elif suffix == ".pdf":
            blocks = list(pdf.read_pages(path))
        else:
            blocks = list(READERS[suffix](path))
    texts = [f"# {block.text}" if isinstance(block, Heading) else block.strip("\n") for block in blocks]
    return well_formed("\n\n".join(texts)).strip() or None
