"""A run's limits."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from cogloom.util.frozen import Frozen, value_error

TYPED_ATTEMPTS = 3  # The first, and two repairs.


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise value_error("bad-value", "expected a number, not true or false.")
    return value


Count = Annotated[int, Field(ge=0), BeforeValidator(_not_a_switch)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(_not_a_switch)]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_not_a_switch)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_not_a_switch)]


class Limits(Frozen):
    visits: Positive = Field(200, description="Node visits in one pass through the graph.")
    replans: Count = Field(2, description="Times that the evaluator may send the run back to plan.")
    model_calls: Count = Field(300, description="Model calls, repairs and subgraphs included.")
    tokens: Count = Field(5_000_000, description="Tokens read and written by all models.")
    cost: Amount | None = Field(None, description="What the model calls may cost, in US dollars or as `price` has it.")
    seconds: Seconds = Field(3600, description="Running time.")
