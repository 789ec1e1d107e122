version: 1
name: diagnose
description: Tests competing causes of an intermittent failure against logs and runbooks, and ranks them.
tools:
  runbooks: {use: search_documents, with: {path: "${RUNBOOKS:-../stores/incident/runbooks}", k: 4}}
  logs: {use: "../nodes/logs.py:check_logs", with: {path: "${LOGS:-../stores/incident/logs}", window: 10}, read_only: true}
limits: {visits: 40, replans: 1, model_calls: 50}
state:
  known_causes: {type: array}
  diagnosis: {schema: "../nodes/diagnosis.py:Diagnosis"}
output: diagnosis
start: survey
nodes:
  survey:
    use: call
    with: {tool: runbooks, arguments: {query: "{{ input }}"}, into: known_causes}
    next: plan
  plan:
    use: plan
    with:
      strategy: hypotheses
      max_steps: 4
      instructions: |
        The runbooks describe these causes:
        {% for page in known_causes %}
        - {{ page.text.split("\n")[0] }}
        {% endfor %}
    next: test
  test:
    use: execute
    with:
      parallel: 1
      lookup: logs
      system: You report, in one sentence, what the logs show about a suspected cause. Keep the counts exact.
    next: evaluate
  evaluate:
    use: evaluate
    with: {propose: "../nodes/diagnosis.py:judge"}
    routes: {continue: test, replan: plan, escalate: ask, terminate: rank}
  ask: {use: escalate, routes: {answered: plan, give_up: rank}}
  rank: {use: "../nodes/diagnosis.py:rank", next: end}
