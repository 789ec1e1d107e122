# A LangGraph app with a weak prompt, to try `cogloom tune` on. A model wrote and labelled the messages.
version: 1
graph: triage_app.py:app
scenarios: triage.csv
evaluators: [exact]
