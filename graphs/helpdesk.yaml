version: 1
name: helpdesk
description: Works on tickets through an MCP server. Closing one waits for an operator's approval.
tools:
  desk:
    mcp: {command: [python, ../nodes/ticket_server.py, "${TICKETS:-../.cogloom/tickets.json}"]}
    read_only: [find_ticket]
    approval: {tools: [close_ticket]}
    timeout: 20
limits: {visits: 20, replans: 1, model_calls: 30}
start: plan
nodes:
  plan:
    use: plan
    with:
      max_steps: 3
      examples:
        - user: "Task: Close the ticket about the broken chair."
          assistant:
            approach: Find the ticket, then close it
            steps:
              - {id: "1", goal: Find the ticket about the broken chair., needs: []}
              - {id: "2", goal: "Close this ticket: #1", needs: ["1"]}
    next: execute
  execute: {use: execute, with: {rounds: 1, require_tool: true}, next: evaluate}
  evaluate:
    use: evaluate
    routes: {continue: execute, replan: plan, escalate: ask, terminate: respond}
  ask:     {use: escalate, routes: {answered: plan, give_up: respond}}
  respond: {use: respond, with: {system: "You tell the user, in one sentence, what was done."}, next: end}
