# What the task benchmark runs when it is given no graph: the standard agent, with nobody to ask.
start: execute
nodes:
  execute: {use: execute, next: evaluate}
  evaluate:
    use: evaluate
    routes: {continue: execute, replan: plan, escalate: respond, terminate: respond}
  plan: {use: plan, next: execute}
  respond: {use: respond, next: end}
