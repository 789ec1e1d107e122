# Check it with `cogloom check`, see it with `cogloom draw`, and run it with `cogloom run`.
version: 1
name: agent
# With no model named, the small embedded one runs, and that cannot judge an action. To use another:
# models:
#   default: openai:NAME
instructions: {file: policy.md}
tools:
  stock: {use: "../nodes/shop.py:stock", read_only: true}
  search: {use: search_documents, with: {path: ../stores/docs, k: 2}}
  # It is not read-only, so `evaluate` rules on each call before it is made.
  reserve: {use: "../nodes/shop.py:reserve"}
start: execute
nodes:
  execute:  {use: execute, next: evaluate}
  evaluate: {use: evaluate, routes: {continue: execute, replan: plan, escalate: ask, terminate: respond}}
  plan:     {use: plan, next: execute}
  ask:      {use: escalate, routes: {answered: execute, give_up: respond}}
  respond:  {use: respond, next: end}
