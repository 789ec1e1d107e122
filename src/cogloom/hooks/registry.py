"""The hooks that a run may have, in the order that they are called."""

from cogloom.hooks.agents import AgentHook
from cogloom.hooks.callbacks import CallbackHook
from cogloom.hooks.documents import DocumentHook
from cogloom.hooks.langgraph.hook import LangGraphHook
from cogloom.hooks.memory import MemoryHook
from cogloom.hooks.otel import TracingHook
from cogloom.hooks.probes import ProbeHook
from cogloom.hooks.reruns import RerunHook

HOOKS = (MemoryHook, AgentHook, DocumentHook, ProbeHook, RerunHook, TracingHook, CallbackHook, LangGraphHook)
