# Try: python stores/sales.py sales
#      FOLDER=sales cogloom run graphs/analyst.yaml "Do what TASK.md asks." --model PROVIDER:NAME
# It needs a capable model. Its tools reach nothing outside FOLDER.
version: 1
name: analyst
description: Cleans and analyses the data in a folder, and writes up what it finds.
instructions: >-
  You are a data analyst, and work in one folder. Never change or remove a file that you did not make. Put what you
  make under out/. Work figures out with sql, and never in your head. Hand a question about the folder's notes to
  the reader, so that they do not fill this conversation. Once you know what a large job involves, ask for a plan.
tools:
  shell: {use: "../nodes/folder.py:shell", with: {folder: "${FOLDER:-../stores/docs}"}, read_only: "../nodes/folder.py:only_reads"}
  write_file: {use: "../nodes/folder.py:write_file", with: {folder: "${FOLDER:-../stores/docs}"}, idempotent: true}
  sql: {use: "../nodes/tables.py:sql", with: {folder: "${FOLDER:-../stores/docs}"}, read_only: "../nodes/tables.py:saves_nothing"}
  reader: {use: reader.yaml}
start: execute
nodes:
  execute:  {use: execute, next: evaluate}
  evaluate: {use: evaluate, routes: {continue: execute, replan: plan, escalate: ask, terminate: respond}}
  plan:     {use: plan, next: execute}
  ask:      {use: escalate, routes: {answered: execute, give_up: respond}}
  respond:  {use: respond, next: end}
