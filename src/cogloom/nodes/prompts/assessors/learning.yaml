similes: [learning_evaluation, feedback]
description: >-
  If the message tells you how to answer, or complains of how you answered, restate it as one short instruction
  to follow from now on. If it does neither, give an empty instruction.
examples:
  - messages: [{name: Noor, text: "That was far too wordy for me."}]
    outcome: {instruction: "Keep answers short."}
  - messages: [{name: Tobias, text: "The queue at the ferry was too long, so I walked."}]
    outcome: {instruction: ""}
  - messages: [{name: Ilse, text: "From now on give me distances in kilometres, please."}]
    outcome: {instruction: "Give distances in kilometres."}
  - messages: [{name: Kwame, text: "How do I ask my team for feedback?"}]
    outcome: {instruction: ""}
  - messages: [{name: Noor, text: "Please stop using emoji."}]
    outcome: {instruction: "Do not use emoji."}
