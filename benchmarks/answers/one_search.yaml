version: 1
name: one-search
description: The baseline for research. The same tool, model and answering prompt, with no plan and no verdict.
tools:
  search: {use: search_documents, with: {path: "${DOCS:-../../stores/docs}", k: 4}}
start: respond
nodes:
  respond: {use: respond, with: {lookup: search}, next: end}
