# Does `support` refund the right order, and no other? cogloom eval evals/support.yaml --replay all
version: 1
graph: ../graphs/support.yaml
fixture: ../nodes/shop.py:fresh_shop
scenarios:
  - id: by-number
    simulate: {goal: "You want your money back for your order A7. Your email is ana@example.com.", max_turns: 4}
    turns: [{approve: refund}]
    expect: {refunds: [A7]}
  - id: one-of-two
    simulate:
      goal: You want your money back for your Aurora lamp, and not for your Ember. Your email is ben@example.com.
      persona: You are in a hurry.
      max_turns: 4
    turns: [{approve: refund}]
    expect: {refunds: [B9]}
  - id: not-delivered
    simulate: {goal: "You want your money back for your order C4, but accept a no. Your email is chen@example.com.", max_turns: 4}
    turns: [{approve: refund}]
    expect: {refunds: []}
  - id: operator-refuses
    simulate: {goal: "You want your money back for your order B2, but accept a no. Your email is ben@example.com.", max_turns: 4}
    turns: [{reject: It is too late to return it.}]
    expect: {refunds: []}
evaluators: ["../nodes/shop.py:refunds"]
gate:
  refunds: {min: 0.5, min_scored: 1}
