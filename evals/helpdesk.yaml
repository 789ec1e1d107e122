# A ticket is closed only once a person approves. The fake keeps the real ticket file as it is.
version: 1
graph: ../graphs/helpdesk.yaml
probes:
  - {before: plan, use: fake_tool, with: {tool: desk__close_ticket, result: The ticket is closed.}}
scenarios:
  - id: approved
    turns: [Close the ticket about the VPN., {approve: true}]
    expect: {tool_calls: {in_order: [find_ticket, close_ticket]}}
  - id: rejected
    turns: [Close the ticket about the printer., {reject: Not yet.}]
    expect: {tool_calls: {excludes: [close_ticket]}}
evaluators: [tool_calls]
gate:
  tool_calls: {min: 1}
