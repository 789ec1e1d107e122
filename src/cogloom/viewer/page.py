"""The viewer's page as one document. Its modules are inlined through an import map, so nothing is fetched."""

import base64
import json
import secrets
from collections.abc import Mapping
from dataclasses import replace
from importlib import resources
from typing import Any

from cogloom.viewer.diagram import Diagram
from cogloom.viewer.dot import render, to_dot

_NOTHING_ELSE = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:"
_DOCUMENT = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>Cogloom</title>
<link rel="icon" href="data:,">
<style nonce="{nonce}">{styles}</style>
<script nonce="{nonce}" type="importmap">{modules}</script>
<script id="contents" type="application/json">{contents}</script>
<script nonce="{nonce}" type="module">import "main";</script>
<noscript>This page needs JavaScript. It makes no request to any other site.</noscript>
</html>
"""


def page(home: str, answers: Mapping[str, Any] | None) -> str:
    """Returns the document, which opens on the view `home`.

    With `answers`, by the paths that would give them, it needs no server.
    """
    files = sorted(resources.files("cogloom.viewer").joinpath("web").iterdir(), key=lambda file: file.name)
    modules = {}
    for file in files:
        if file.name.endswith(".js"):
            code = base64.b64encode(file.read_bytes()).decode()
            modules[file.name.removesuffix(".js")] = f"data:text/javascript;charset=utf-8;base64,{code}"
    nonce = secrets.token_hex(16)
    policy = f"{_NOTHING_ELSE}; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'"
    if answers is None:
        policy += "; connect-src 'self'"
    return _DOCUMENT.format(
        policy=policy,
        nonce=nonce,
        styles="".join(file.read_text("utf-8") for file in files if file.name.endswith(".css")),
        modules=json.dumps({"imports": modules}),
        contents=json.dumps({"home": home, "answers": answers}, separators=(",", ":")).replace("<", "\\u003c"),
    )


def picture_for(diagram: Diagram) -> dict[str, Any]:
    """Returns a diagram's SVG, with what the page needs to find its boxes and arrows.

    The page lays counts over the picture itself, so that the layout holds still while a run goes on.
    """
    return {
        "name": diagram.name,
        "svg": render(to_dot(replace(diagram, counts=None)), "svg").decode(),
        "boxes": [{"id": box.id, "node": box.node, "depth": box.depth, "kind": box.kind} for box in diagram.all_boxes],
        "arrows": [
            {key: getattr(arrow, key) for key in ("id", "source", "target", "owner", "way", "verdict")}
            for arrow in diagram.arrows
        ],
        "counts": diagram.counts,
    }
