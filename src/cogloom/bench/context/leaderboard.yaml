version: 1
source: >-
  These figures are from the README of ElizaOS's context-bench, which states no source or method for them.
  They were not measured with these tasks, and are no evidence about those models.
models:
  GPT-4-Turbo: {overall: 0.91, niah_4k: 0.98, niah_32k: 0.93, lost_in_middle: 0.12}
  GPT-4o: {overall: 0.94, niah_4k: 0.99, niah_32k: 0.95, lost_in_middle: 0.08}
  Claude-3-Opus: {overall: 0.95, niah_4k: 0.99, niah_32k: 0.96, lost_in_middle: 0.05}
  Claude-3-Sonnet: {overall: 0.88, niah_4k: 0.98, niah_32k: 0.90, lost_in_middle: 0.15}
  Llama-3.1-70B: {overall: 0.80, niah_4k: 0.95, niah_32k: 0.82, lost_in_middle: 0.22}
