version: 1
name: research
description: Answers a question from a folder of documents, with its sources.
tools:
  search: {use: search_documents, with: {path: "${DOCS:-../stores/docs}", k: 3, cutoff: 0.75}}
limits: {visits: 40, replans: 2, model_calls: 40, tokens: 100000}
start: plan
nodes:
  plan:    {use: plan, with: {max_steps: 4}, tools: [], next: execute}
  execute: {use: execute, with: {lookup: search}, next: evaluate}
  evaluate:
    use: evaluate
    routes: {continue: execute, replan: plan, escalate: ask, terminate: respond}
  ask:     {use: escalate, routes: {answered: plan, give_up: respond}}
  respond: {use: respond, with: {lookup: search}, next: end}
