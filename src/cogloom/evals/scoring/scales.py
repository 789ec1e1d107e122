"""The scale on which a judge scores, so that a grade such as 1 of 5 is never taken for a share."""

import re
from functools import cache
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model, model_validator

from cogloom.nodes.prompt_settings import data_file
from cogloom.util.errors import InputError

SHARE = (0.0, 1.0)
# Such as "1 (rude) to 5", "0-10" and "out of 5".
_RANGE = re.compile(
    r"(?<![\d.])[01] ?(?:\([^)]*\) ?)?(?:-|\u2013|\.\.|to|through) ?(?:[2-9]|\d\d)|\bout of (?:[2-9]|\d\d)"
)


def _require_rising(scale: tuple[float, float]) -> tuple[float, float]:
    if scale[0] >= scale[1]:
        raise ValueError("give the lowest score and then the highest. If low is good, set `higher_is_better: false`")
    return scale


Scale = Annotated[tuple[float, float], AfterValidator(_require_rising)]


def _require_all(schema: dict[str, Any]) -> None:
    schema["required"] = list(schema["properties"])
    for field in schema["properties"].values():
        field.pop("default", None)


# A model is asked for every field. A mock may leave out the scale, and its score is then a share.
class _JudgementWithScale(BaseModel):
    model_config = ConfigDict(json_schema_extra=_require_all, allow_inf_nan=False)

    reason: str
    worst: float = Field(0, description="The score that the worst output would get.")
    best: float = Field(1, description="The score that the best output would get.")
    score: float

    @model_validator(mode="after")
    def _is_on_its_scale(self) -> Self:
        lowest, highest = sorted([self.worst, self.best])
        if lowest == highest:
            raise ValueError("`worst` and `best` are the two ends of the scale, and must differ")
        if not lowest <= self.score <= highest:
            raise ValueError(f"the score must be from `worst` to `best`, which are {self.worst:g} and {self.best:g}")
        return self


@cache
def judgement_on(scale: Scale | None) -> type[BaseModel]:
    """Returns the reply that a judge is asked for. With no scale, the judge has to say which it used."""
    if scale is None:
        return create_model("Judgement", __base__=_JudgementWithScale)
    lowest, highest = (int(end) if end.is_integer() else end for end in scale)
    score = Field(ge=lowest, le=highest, allow_inf_nan=False)
    return create_model("Judgement", reason=(str, ...), score=(float, score))


def ask_for_score(scale: Scale | None) -> str:
    """Returns the words that tell a judge what to reply."""
    words = data_file("judge")["scales"]
    if scale is None:
        return str(words["unknown"])
    if scale == SHARE:
        return str(words["share"])
    return str(words["given"].format(lowest=scale[0], highest=scale[1]))


def share_of(judgement: Any, scale: Scale | None, instructions: str) -> float:
    """Returns where a judgement's score lies on its scale, from 0 to 1. Raises InputError if that is in doubt."""
    lowest, highest = scale or _find_scale(judgement, instructions)
    return float((judgement.score - lowest) / (highest - lowest))


def _find_scale(judgement: _JudgementWithScale, instructions: str) -> Scale:
    """Returns the scale that a judge says it used."""
    has_named_it = judgement.model_fields_set >= {"worst", "best"}
    if not has_named_it and (judgement.model_fields_set & {"worst", "best"} or _RANGE.search(instructions)):
        raise InputError(
            "The judge did not say on which scale it scored. Give the evaluator a `scale`, such as [1, 5]."
        )
    if {judgement.worst, judgement.best} == set(SHARE):
        return SHARE
    if judgement.worst > judgement.best:  # Whether to turn it round depends on the evaluator's `higher_is_better`.
        raise InputError(
            f"On the judge's scale a higher score is worse. Give the evaluator `higher_is_better: false`, and the "
            f"setting `scale: [{judgement.best:g}, {judgement.worst:g}]`."
        )
    return judgement.worst, judgement.best
