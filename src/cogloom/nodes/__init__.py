"""The built-in nodes, one a file, with their prompts as data in `prompts/`. The table says where each one is."""

BUILT_IN = {
    **{name: f"standard.{name}" for name in ("plan", "execute", "evaluate", "escalate", "respond")},
    **{name: f"memory.{name}" for name in ("recall", "reflect", "assess")},
    "compact": "compaction.compact",
    **{name: name for name in ("prompt", "classify", "call", "set", "switch", "review")},
}
