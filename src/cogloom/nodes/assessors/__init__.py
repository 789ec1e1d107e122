"""The built-in assessors. Each is the object of its own name in the module of its own name."""

BUILT_IN = ("reflection", "lesson", "learning", "performance", "comprehensive")
