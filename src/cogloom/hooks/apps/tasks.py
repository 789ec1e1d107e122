"""Follows an entrypoint into its `@task`s, which LangGraph makes only when they are called."""

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import patch_config, var_child_runnable_config
from langgraph._internal._constants import CONFIG_KEY_CALL
from langgraph.config import get_config

from cogloom.util.concurrency import invoke, set_during

Work = Callable[[RunnableConfig], Awaitable[Any]]
RunTask = Callable[[str, Work, RunnableConfig], Awaitable[Any]]  # Is given a task's name, its work and its config.


def with_tasks_run_by(run_task: RunTask, config: RunnableConfig) -> RunnableConfig:
    """Returns a node's or a task's config, changed so that `run_task` runs each task that is called under it."""
    schedule = config["configurable"][CONFIG_KEY_CALL]

    def schedule_wrapped(function: Callable[..., Any], *others: Any, **options: Any) -> Any:
        return schedule(_wrap_task(function, run_task), *others, **options)

    return patch_config(config, configurable={CONFIG_KEY_CALL: schedule_wrapped})


def _wrap_task(function: Callable[..., Any], run_task: RunTask) -> Callable[..., Any]:
    name = getattr(function, "__name__", type(function).__name__)

    @wraps(function)  # LangGraph reads its name, and the parameters that are to be injected.
    async def task(*arguments: Any, **options: Any) -> Any:
        return await run_task(name, partial(_call, function, arguments, options), get_config())

    task.__name__ = name
    return task


async def _call(function: Callable[..., Any], arguments: Any, options: Any, config: RunnableConfig) -> Any:
    with set_during(var_child_runnable_config, config):
        return await invoke(function, *arguments, **options)
