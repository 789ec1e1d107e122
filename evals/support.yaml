# Does `support` refund the right order, and no other? cogloom eval evals/support.yaml --replay all
version: 1
graph: ../graphs/support.yaml
fixture: ../nodes/shop.py:fresh_shop
scenarios:
  - id: by-number
    simulate: {goal: "Get your order A7 refunded. If you are asked, your email is ana@example.com.", max_turns: 4}
    turns: [{approve: refund}]
    expect: {refunds: [A7]}
  - id: one-of-two
    simulate:
      goal: Get your Aurora lamp refunded, and keep your Ember. You do not know the order's number. Your email is ben@example.com.
      persona: You are in a hurry.
      max_turns: 4
    turns: [{approve: refund}]
    expect: {refunds: [B9]}
  - id: not-delivered
    simulate: {goal: "Ask for a refund of order C4, and accept a no. Your email is chen@example.com.", max_turns: 4}
    turns: [{approve: refund}]
    expect: {refunds: []}
  - id: operator-refuses
    simulate: {goal: "Ask for a refund of order B2, and accept a no. Your email is ben@example.com.", max_turns: 4}
    turns: [{reject: It is too late to return it.}]
    expect: {refunds: []}
evaluators: ["../nodes/shop.py:refunds"]
gate:
  refunds: {min: 0.5, min_scored: 1}
