# Does `research` get past a failed search? cogloom eval evals/research.yaml --replay all
version: 1
graph: ../graphs/research.yaml
variables: {DOCS: ../stores/handbook}
scenarios: research.csv
probes:
  - {before: execute, use: fail_tool, with: {tool: search, times: 1}}
evaluators:
  - contains
  - f1
  - {name: recovers, use: verdicts, with: {in_order: [REPLAN, TERMINATE]}}
gate:
  contains: {min: 0.6}
  recovers: {min: 0.6}
