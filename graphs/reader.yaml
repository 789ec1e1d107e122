# The sub-agent of analyst.yaml.
version: 1
name: reader
description: Reads the folder's notes and documents to answer a question, and changes nothing.
instructions: Answer from the files alone, with exact values, and name the file that each comes from.
tools:
  look: {use: "../nodes/folder.py:look", with: {folder: "${FOLDER:-../stores/docs}"}, read_only: true}
start: respond
nodes:
  respond: {use: respond, with: {rounds: 15}, next: end}
