"""What every forked command begins with: Cogloom and its libraries imported, and its models' validators built."""

import gc
import importlib
import pkgutil

import cogloom
from cogloom.core.events import parse_event
from cogloom.util.frozen import Frozen

LIBRARIES = [
    "chromadb",
    "genai_prices",
    "jsonschema",
    "langchain.agents",
    "langchain_openai",
    "mcp",
    "onnxruntime",
    "openai.resources",
    "psycopg",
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
gc.freeze()
