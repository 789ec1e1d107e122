version: 1
name: deep_research
description: Writes a cited report from a folder of documents, once you have approved the plan.
tools:
  search: {use: search_documents, with: {path: "${DOCS:-../stores/handbook}", k: 3}}
limits: {visits: 60, replans: 0, model_calls: 60}
state:
  passages: {type: array}
  grade: {type: object}
  rounds: {type: integer, default: 0}
start: plan
nodes:
  plan:   {use: plan, with: {max_steps: 4}, tools: [], next: review}
  review: {use: review, routes: {approved: [steps, survey], revise: plan, rejected: end}}

  # One branch answers the plan's questions.
  steps: {use: execute, with: {lookup: search}, next: evaluate}
  evaluate: {use: evaluate, routes: {continue: steps, replan: report, escalate: report, terminate: report}}

  # The other reads around the topic, and later around what the last draft lacked.
  survey:
    use: call
    with: {tool: search, arguments: {query: "{{ grade.gap if grade is defined else input }}"}, into: passages}
    next: keep
  keep:
    use: set
    with:
      values:
        rounds: "{{ rounds + 1 }}"
        findings: [{goal: Background, text: See the passages., evidence: "{{ passages }}"}]
    next: report

  report:
    use: respond
    with:
      system: You write a short report from the passages. End each sentence with its source in square brackets.
      examples:
        - user: "[tarn.md] The Tarn is short.\n[ossa.md] The Ossa is 90 km long.\nTask: Compare the rivers."
          assistant: The Ossa runs for 90 km [ossa.md]. The Tarn is a short river [tarn.md].
    next: grade
  grade:
    use: prompt
    with:
      prompt: "Task: {{ input }}\nReport: {{ answer }}\nName in a few words what it lacks most, and score it out of 10."
      schema:
        type: object
        properties: {gap: {type: string, maxLength: 80}, score: {type: integer, minimum: 0, maximum: 10}}
        required: [gap, score]
      into: grade
    next: enough
    on_error: end
  enough:
    use: switch
    with: {cases: {done: "{{ grade.score >= 8 or rounds >= 3 }}"}, else: again}
    routes: {done: end, again: survey}
