"""The web pages that may call the server from a browser."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from cogloom.util.errors import InputError

_USUAL_PORTS = {"http": 80, "https": 443}


def parse_origin(text: str) -> str:
    """Returns an origin as a browser writes it. Raises InputError for anything else, such as `*` or a page's URL."""
    wrong = InputError(
        f'--allow-origin takes the scheme, host and port of one site, such as http://localhost:3000, and not "{text}".'
    )
    try:
        parts = urlsplit(text.lower())
        port = parts.port
    except ValueError:
        raise wrong from None
    has_more = parts.path not in ("", "/") or parts.query or parts.fragment or "@" in parts.netloc
    if not parts.scheme or not parts.hostname or has_more or "*" in text or not text.isascii():
        raise wrong
    host = parts.netloc
    if port is not None and port == _USUAL_PORTS.get(parts.scheme):
        host = host.rpartition(":")[0]
    return f"{parts.scheme}://{host}"


def allow_origins(app: ASGIApp, origins: Collection[str]) -> ASGIApp:
    """Returns the app with the headers that let these origins read its responses, its refusals among them."""
    if not origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=("GET", "POST"),
        allow_headers=("*",),
        allow_private_network=True,
        expose_headers=("Location", "Retry-After", "X-Should-Retry"),
    )
