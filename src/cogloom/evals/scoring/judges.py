"""Evaluators that ask a model."""

import json
from typing import Any

from pydantic import BaseModel, Field

from cogloom.core.context import Context
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.text_evaluators import text_of
from cogloom.loop.evidence import fair_length
from cogloom.nodes.prompt_settings import data_file
from cogloom.util.errors import InputError
from cogloom.util.values import cut_middle


class Judgement(BaseModel):
    reason: str
    score: float = Field(ge=0, le=1, allow_inf_nan=False)


async def _ask_judge(ctx: Context, instructions: str, case: Case, **material: Any) -> dict[str, Any]:
    """Has the judge score a case. It is shown the conversation, then `material`, and then the output."""
    words = data_file("judge")
    length = fair_length([entry["content"] for entry in case.conversation], ctx.model_profile.evidence_tokens)
    conversation = [entry | {"content": cut_middle(entry["content"], length)} for entry in case.conversation]
    material = {"conversation": conversation or None, **material, "output": text_of(case.output)}
    present = {key: value for key, value in material.items() if value is not None}
    # As JSON, so that an answer cannot end its own section and speak as the instructions.
    prompt = json.dumps(present, ensure_ascii=False, indent=1)
    system = words["system"]
    if conversation:
        system += f" {words['conversation']}"
    return dict(await ctx.model(prompt, schema=Judgement, system=f"{system}\n\n{instructions}"))


async def judge(case: Case, ctx: Context, instructions: str = "") -> Any:
    if not instructions and case.ground_truth is None:
        raise InputError("The judge needs instructions, or a ground truth.")
    instructions = instructions or data_file("judge")["correctness"]
    return await _ask_judge(ctx, instructions, case, input=case.input, ground_truth=case.ground_truth)


async def answer_relevancy(case: Case, ctx: Context) -> Any:
    return await _ask_judge(ctx, data_file("judge")["relevancy"], case, input=case.input)


async def faithfulness(case: Case, ctx: Context) -> Any:
    sources = case.evidence or [entry["content"] for entry in case.conversation if entry["role"] == "tool"]
    if not sources:
        raise InputError("The run read no source to be faithful to.")
    return await _ask_judge(ctx, data_file("judge")["faithfulness"], case, sources=sources, input=case.input)


async def complaint(case: Case, ctx: Context, comment: str = "", about: str = "") -> Any:
    """Scores whether the output is free of what a user's `comment` found wrong. `about` is the answer that they got."""
    material = {"input": case.input, "earlier_answer": about or None, "complaint": comment or None}
    return await _ask_judge(ctx, data_file("judge")["complaint"], case, **material)
