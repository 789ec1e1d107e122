# Try: cogloom chat graphs/support.yaml, and ask for a refund as ana@example.com
version: 1
name: support
description: Looks a customer's orders up. A refund waits for an operator's approval.
tools:
  find_orders: {use: "../nodes/shop.py:find_orders", read_only: true}
  refund: {use: "../nodes/shop.py:refund", approval: required}
start: agent
nodes:
  agent:
    use: respond
    with:
      rounds: 4
      instructions: >-
        You work at the help desk of Lumen, a lamp shop. To find an order, you need the customer's email address: ask for
        it if they have not given it. Refund only the order that they ask for, and only if it was delivered. Keep each
        reply to two sentences.
    next: end
