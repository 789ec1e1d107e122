"""The standing hooks, in the order that they are called. Those that a run brings come after them."""

from cogloom.hooks.agents import AgentHook
from cogloom.hooks.approval import ApprovalHook
from cogloom.hooks.apps.hook import LangGraphHook
from cogloom.hooks.callbacks import CallbackHook
from cogloom.hooks.chat import ChatHook
from cogloom.hooks.documents import DocumentHook
from cogloom.hooks.memory import MemoryHook
from cogloom.hooks.otel import TracingHook
from cogloom.hooks.probes import ProbeHook
from cogloom.hooks.rehearsal import ForkHook, InnerRunHook
from cogloom.hooks.sub_agents import SubAgentHook

HOOKS = (
    MemoryHook,
    AgentHook,
    DocumentHook,
    SubAgentHook,
    ProbeHook,
    ChatHook,
    ForkHook,
    InnerRunHook,
    ApprovalHook,
    TracingHook,
    CallbackHook,
    LangGraphHook,
)
