# Check it with `cogloom check`, see it with `cogloom draw`, and run it with `cogloom run`.
version: 1
name: agent
# With no model named, the small embedded one runs. To use another:
# models:
#   default: openai:NAME
tools:
  stock: {use: "../nodes/shop.py:stock", read_only: true}
  search: {use: search_documents, with: {path: ../stores/docs, k: 2}}
limits: {visits: 30, replans: 1, model_calls: 40}
start: plan
nodes:
  plan:    {use: plan, with: {max_steps: 4}, next: execute}
  # One tool call a step suits the small model. A stronger one needs neither setting.
  execute: {use: execute, with: {rounds: 1, require_tool: true}, next: evaluate}
  evaluate:
    use: evaluate
    routes: {continue: execute, replan: plan, escalate: ask, terminate: respond}
  ask:     {use: escalate, routes: {answered: plan, give_up: respond}}
  respond: {use: respond, with: {lookup: search}, next: end}
