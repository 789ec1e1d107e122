# Try: cogloom chat graphs/support.yaml, and ask for a refund as ana@example.com
version: 1
name: support
description: Looks a customer's orders up. A refund is judged, and then waits for an operator's approval.
instructions: >-
  You work at the help desk of Lumen, a lamp shop. To find an order, you need the customer's email address: ask for it
  if they have not given it. Refund only the order that they ask for, and only if it was delivered. Keep each reply to
  two sentences.
tools:
  find_orders: {use: "../nodes/shop.py:find_orders", read_only: true}
  refund: {use: "../nodes/shop.py:refund", approval: required}
start: execute
nodes:
  execute:  {use: execute, next: evaluate}
  evaluate: {use: evaluate, routes: {continue: execute, replan: plan, escalate: ask, terminate: respond}}
  plan:     {use: plan, next: execute}
  ask:      {use: escalate, routes: {answered: execute, give_up: respond}}
  respond:  {use: respond, next: end}
