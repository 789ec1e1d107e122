"""Set-up that libraries repeat for each client, done once for a whole process of tests. No test depends on it."""

import functools
import gc
import ssl


def take_shortcuts():
    # Loading the trusted certificates takes longer than most tests do, and every HTTP client does it.
    ssl.create_default_context = functools.cache(ssl.create_default_context)
    gc.set_threshold(50_000, 20, 100)
