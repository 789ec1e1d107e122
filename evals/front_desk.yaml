# Does each question reach the agent that knows its answer?
version: 1
graph: ../graphs/front_desk.yaml
scenarios:
  - {input: "How much is the Halo?", ground_truth: "129", expect: {path: [sales]}}
  - {input: "My Aurora lamp flickers.", ground_truth: trailing-edge, expect: {path: [technical]}}
  - {input: "How long do I have to return a lamp?", ground_truth: 30 days, expect: {path: [support]}}
evaluators: [contains, path]
gate:
  path: {min: 1}
