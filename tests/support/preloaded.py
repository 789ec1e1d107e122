"""What every forked command begins with: Cogloom and its libraries imported, and its models' validators built."""

import gc
import importlib
import pkgutil
from pathlib import Path

import httpx2

import cogloom
from cogloom.core.events import parse_event
from cogloom.models.cost import Pricing
from cogloom.util.files import decode_text
from cogloom.util.frozen import Frozen
from support.shortcuts import take_shortcuts

LIBRARIES = [
    "anyio._backends._asyncio",
    "chromadb.api.rust",
    "genai_prices",
    "httpcore2",
    "jsonschema",
    "langchain.agents",
    "langchain_openai",
    "mcp",
    "onnxruntime",
    "openai.resources",
    "psycopg",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "tokenizers",
]
LEFT_OUT = ("cogloom.__main__", "cogloom.cli.starter", "cogloom.middleware", "cogloom.models.l", "cogloom.tools.mcp_")


def build_validators(model):
    for subclass in model.__subclasses__():
        subclass.model_rebuild(raise_errors=False)
        build_validators(subclass)


for name in [*LIBRARIES, *(module.name for module in pkgutil.walk_packages(cogloom.__path__, "cogloom."))]:
    if not name.startswith(LEFT_OUT):
        importlib.import_module(name)
build_validators(Frozen)
parse_event({"type": "noted", "text": ""})
take_shortcuts()
httpx2.create_ssl_context()
decode_text("Caf\u00e9 au lait".encode("cp1252"), Path("warm-up"))
Pricing("openai:gpt-4o", None, "openai").is_known  # noqa: B018  It loads the lists of prices.
gc.freeze()
