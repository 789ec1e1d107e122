"""Indexes the folders of `search_documents` before a run begins."""

from contextlib import suppress

from cogloom.engine.hook import StandingHook
from cogloom.hooks.memory import store_for
from cogloom.tools.function import FunctionTool
from cogloom.util.concurrency import invoke
from cogloom.util.errors import SetupError


class DocumentHook(StandingHook):
    # Always in the data folder, so that the cases of an eval share the vectors.
    provides = {"documents": lambda visit: store_for(visit.frame.roles, visit.frame.session.record.database.folder)}

    async def before_run(self) -> None:
        session = self.session
        if session.options.replays("tool"):
            return
        for program, roles in session.roles.walk(session.program):
            for tool in program.tools.values():
                if isinstance(tool, FunctionTool) and tool.spec.use == "search_documents":
                    from cogloom.tools.search import index_documents

                    with suppress(SetupError):
                        store = store_for(roles, session.record.database.folder)
                        await invoke(index_documents, tool.settings["path"], store)
