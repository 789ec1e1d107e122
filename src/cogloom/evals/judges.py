"""Evaluators that ask a model."""

import json
from typing import Any

from pydantic import BaseModel, Field

from cogloom.core.context import Context
from cogloom.evals.cases import Case
from cogloom.evals.text_evaluators import text_of
from cogloom.nodes.prompt_settings import data_file
from cogloom.util.errors import InputError


class Judgement(BaseModel):
    reason: str
    score: float = Field(ge=0, le=1, allow_inf_nan=False)


async def _judged(ctx: Context, instructions: str, **material: Any) -> dict[str, Any]:
    # As JSON, so that an answer cannot end its own section and speak as the instructions.
    shown = json.dumps(
        {key: value for key, value in material.items() if value is not None}, ensure_ascii=False, indent=1
    )
    system = f"{data_file('judge')['system']}\n\n{instructions}"
    return dict(await ctx.model(shown, schema=Judgement, system=system))


async def judge(input: Any, output: Any, ground_truth: Any, ctx: Context, instructions: str = "") -> Any:
    if not instructions and ground_truth is None:
        raise InputError("The judge needs instructions, or a ground truth.")
    asked = instructions or data_file("judge")["correctness"]
    return await _judged(ctx, asked, input=input, ground_truth=ground_truth, output=text_of(output))


async def answer_relevancy(input: Any, output: Any, ctx: Context) -> Any:
    return await _judged(ctx, data_file("judge")["relevancy"], input=input, output=text_of(output))


async def faithfulness(case: Case, ctx: Context) -> Any:
    if not case.evidence:
        raise InputError("The run read no source to be faithful to.")
    material = {"sources": case.evidence, "input": case.input, "output": text_of(case.output)}
    return await _judged(ctx, data_file("judge")["faithfulness"], **material)
