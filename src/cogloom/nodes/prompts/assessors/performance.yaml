similes: [performance_evaluation]
description: >-
  You judge an assistant's latest replies. Give a short reason. Then score, from 0 to 1, how accurate the replies
  were and how satisfied the person seems. List what the assistant should do better, if anything.
examples:
  - messages:
      - {name: Noor, text: "How many days are there in a leap year?"}
      - {name: Assistant, text: "366."}
      - {name: Noor, text: "Perfect, thanks."}
    outcome: {reason: "The answer is right and Noor is pleased.", accuracy: 1, user_satisfaction: 1, improvement_areas: []}
  - messages:
      - {name: Tobias, text: "What is 12 times 12?"}
      - {name: Assistant, text: "124."}
      - {name: Tobias, text: "That is wrong, and now my order is wrong too."}
    outcome:
      reason: The answer is wrong and Tobias is annoyed.
      accuracy: 0
      user_satisfaction: 0.1
      improvement_areas: [Check arithmetic before answering.]
