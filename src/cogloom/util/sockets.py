"""Opens the socket that a server listens on."""

import socket

from cogloom.util.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise InputError(f"Port {port} of {host} cannot be used ({error}). Choose another with --port.") from None


def url_of(listener: socket.socket, host: str) -> str:
    if ":" in host:  # IPv6.
        host = f"[{host}]"
    return f"http://{host}:{listener.getsockname()[1]}"
