"""Evaluators that ask a model."""

import json
from typing import Any

from cogloom.core.attachments import label_parts, with_parts
from cogloom.core.context import Context
from cogloom.core.inline_files import separate_attachments
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.scales import SHARE, Scale, ask_for_score, judgement_on, share_of
from cogloom.evals.scoring.text_evaluators import NoGroundTruth, Share, text_of
from cogloom.loop.evidence import fair_length
from cogloom.nodes.prompt_settings import data_file
from cogloom.util.errors import InputError
from cogloom.util.values import cut_middle


async def _ask_judge(
    ctx: Context, instructions: str, case: Case, scale: Scale | None = SHARE, **material: Any
) -> dict[str, Any]:
    """Has the judge score a case. It is shown the conversation, then `material`, and then the output."""
    words = data_file("judge")
    length = fair_length([entry["content"] for entry in case.conversation], ctx.model_profile.evidence_tokens)
    conversation = [entry | {"content": cut_middle(entry["content"], length)} for entry in case.conversation]
    attachments = [part for entry in case.conversation for part in entry.get("attachments", ())]
    for entry in conversation:
        entry.pop("attachments", None)  # Its content mentions them.
    material, of_material = separate_attachments(material, with_links=True)
    output, of_output = separate_attachments(case.output)
    attachments += [*of_material, *of_output]
    material = {"conversation": conversation or None, **material, "output": text_of(output)}
    present = {key: value for key, value in material.items() if value is not None}
    # As JSON, so that an answer cannot end its own section and speak as the instructions.
    prompt = json.dumps(present, ensure_ascii=False, indent=1)
    system = words["system"].format(reply=ask_for_score(scale))
    if conversation:
        system += f" {words['conversation']}"
    message = with_parts({"role": "user", "content": prompt}, label_parts(attachments))
    judgement: Any = await ctx.model([message], schema=judgement_on(scale), system=f"{system}\n\n{instructions}")
    return {"reason": judgement.reason, "score": share_of(judgement, scale, instructions)}


async def judge(
    case: Case, ctx: Context, instructions: str = "", scale: Scale | None = None, at_least: Share | None = None
) -> Any:
    """Scores the output by `instructions`, or else by whether it gives the ground truth.

    Without a `scale`, the judge names the one that the instructions ask for. `at_least` makes the score 1 or 0.
    """
    if not instructions:
        if case.ground_truth is None:
            raise NoGroundTruth("The judge needs instructions, or a ground truth.")
        instructions = data_file("judge")["correctness"]
        scale = SHARE
    result = await _ask_judge(ctx, instructions, case, scale, input=case.input, ground_truth=case.ground_truth)
    if at_least is None:
        return result
    return result | {"score": result["score"] >= at_least}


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
