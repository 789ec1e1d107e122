"""A run's tags: short texts by which runs are chosen and compared."""

import re
from collections.abc import Mapping
from typing import Any

from cogloom.core.items import checked_name
from cogloom.util.errors import InputError
from cogloom.util.values import shorten

MOST_TAGS = 32
_KEY = re.compile(r"[\w.:/-]{1,64}")


def check_tags(tags: Any) -> None:
    """Raises InputError unless `tags` is a mapping of short texts."""
    if not isinstance(tags, Mapping):
        raise InputError('Tags are keys with their values, such as {"plan": "pro"}.')
    if len(tags) > MOST_TAGS:
        raise InputError(f"A run can have {MOST_TAGS} tags, not {len(tags):,}. Leave some out.")
    for key, value in tags.items():
        if not (isinstance(key, str) and _KEY.fullmatch(key)):
            raise InputError(
                f"{shorten(ascii(key), 60)} cannot be a tag's key. Use up to 64 letters, digits and . : / _ -"
            )
        checked_name(f'value of the tag "{key}"', value)
