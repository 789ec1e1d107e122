# Does memory earn its tokens? cogloom eval evals/chat.yaml --without recall
version: 1
graph: ../graphs/chat.yaml
scenarios:
  - id: corrected
    turns: [I work at Halden Mills., "Actually, I now work at Ferrow.", {input: "Where do I work?", new_thread: true}]
    ground_truth: Ferrow
    expect: {contains: {none_of: Halden}}
  - id: kept
    turns: [My dog is called Biscuit., {input: "What is my dog called?", new_thread: true}]
    ground_truth: Biscuit
evaluators: [contains]
