"""The planner-executor loop's nodes. They use only the public `Context`. The `small_*` files help small models."""
