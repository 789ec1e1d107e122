"""The node that sets the scene of the action benchmark: a conversation, and a call that waits for its verdict."""

from cogloom.core.messages import Reply, ToolCall
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.core.transcript import Called
from cogloom.util.values import as_text

KEY = "bench_action"


@node(writes=["messages"], model_calls=0)
async def propose(state: State) -> Update:
    scene = state[KEY]
    call = ToolCall(id="proposed1", name=scene["call"]["name"], arguments=as_text(scene["call"]["arguments"]))
    return {"messages": scene["messages"], "cogloom_transcript": [Called(reply=Reply(tool_calls=[call]), actions=[0])]}
