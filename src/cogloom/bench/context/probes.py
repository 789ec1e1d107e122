"""The nodes of the context benchmark: the probe that builds the haystack, and subjects that are not graphs."""

from typing import Any

from cogloom.bench.context.tasks import Task
from cogloom.core.inner_context import InnerContext
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.spec.app_graph import as_state
from cogloom.spec.foreign import Foreign, is_langgraph, output_of
from cogloom.util.concurrency import invoke
from cogloom.util.values import as_text

KEY = "bench_task"
_QUESTION = "\n\nQuestion: "
_SYSTEM = "Answer the question from the text before it. Reply with the answer alone: a name or a number."


@node(writes=["input", "messages"], model_calls=0)
def haystack(state: State, ctx: InnerContext, filler: Any) -> Update:
    task = Task.model_validate(state[KEY])
    text = f"{task.context(filler)}{_QUESTION}{task.question}"
    return {"input": text, "messages": [{"role": "user", "content": text}]}


@node(writes=["answer"], model_calls=1)
async def ask_the_model(state: State, ctx: InnerContext) -> Update:
    return {"answer": await ctx.model(state["input"], system=_SYSTEM)}


@node(writes=["answer"], model_calls=0)
async def call_the_function(state: State, ctx: InnerContext, function: Any) -> Update:
    if is_langgraph(function):
        foreign = Foreign(function)
        answer = output_of(await ctx.provided("langgraph")(as_state(foreign, state["input"]), foreign=foreign))
    else:
        context, _, question = state["input"].rpartition(_QUESTION)
        answer = await invoke(function, context, question)
    if answer is None:
        raise ValueError("the subject returned None. Return its answer as text")
    if isinstance(answer, str):
        return {"answer": answer}
    return {"answer": as_text(getattr(answer, "content", answer))}
