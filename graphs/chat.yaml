# An assistant that remembers: cogloom chat graphs/chat.yaml --user ana
version: 1
name: chat
start: recall
nodes:
  recall:  {use: recall, next: respond}
  respond: {use: respond, next: assess}
  assess:  {use: assess, with: {assessors: [reflection, learning]}, next: end}
