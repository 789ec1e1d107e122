"""Has a call wait if its tool needs approval, and refuses one that its conversation is already waiting on."""

from collections.abc import Iterable

from cogloom.core.approvals import Pending
from cogloom.core.calls import Ask, Refuse
from cogloom.engine.frame import Visit
from cogloom.engine.hook import StandingHook
from cogloom.tools.base import ToolRequest
from cogloom.tools.conditions import condition_holds
from cogloom.util.errors import describe


class ApprovalHook(StandingHook):
    async def object_to(self, visit: Visit, request: ToolRequest) -> Ask | Refuse | None:
        if refusal := refusal_if_waiting(request, self.session.start.waiting):
            return refusal
        approval = request.tool.spec.approval
        if approval is None or (approval.tools is not None and request.tool.own_name not in approval.tools):
            return None
        try:
            if approval.when and not await condition_holds(approval.when, request.values, request.ctx):
                return None
        except Exception as error:
            failure = f"The condition for approving {request.name} failed ({describe(error)})"
            request.ctx.note(f"{failure}, so a person is asked.")
        return Ask(f"Run {request}?", by=approval.by)


def refusal_if_waiting(request: ToolRequest, waiting: Iterable[Pending]) -> Refuse | None:
    for pending in waiting:
        if request.is_same_as(pending.tool, pending.arguments):
            return Refuse(already_waits(pending))
    return None


def already_waits(pending: Pending) -> str:
    return f"the same call already waits for a person ({pending.id})."
