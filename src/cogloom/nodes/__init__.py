"""The built-in nodes. Each is the function of its own name in the module of its own name."""

BUILT_IN = (
    *("plan", "execute", "evaluate", "escalate", "respond"),
    *("recall", "reflect", "assess", "compact"),
    *("prompt", "classify", "call"),
)
