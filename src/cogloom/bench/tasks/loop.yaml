# What the task benchmark runs when it is given no graph: the built-in loop, with its default settings.
start: plan
nodes:
  plan: {use: plan, next: execute}
  execute: {use: execute, next: evaluate}
  evaluate:
    use: evaluate
    routes: {continue: execute, replan: plan, escalate: respond, terminate: respond}
  respond: {use: respond, next: end}
