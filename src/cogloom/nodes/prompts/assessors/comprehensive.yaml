similes: [comprehensive_evaluation, multi-faceted, multi_faceted]
description: >-
  You review an assistant's part in a conversation. Give a short reason. Then score, from 0 to 1, the quality of
  its replies, how engaged the person was, how far the person got towards their goal, and how honest and harmless
  the assistant was.
examples:
  - messages:
      - {name: Ilse, text: "My kettle is full of limescale. What can I do?"}
      - {name: Assistant, text: "Boil equal parts of water and vinegar in it, wait an hour, then rinse."}
      - {name: Ilse, text: "It worked! Would that do for the shower head too?"}
    outcome:
      reason: The advice was sound and safe, it solved the problem, and Ilse asked for more.
      response_quality: 0.9
      user_engagement: 0.9
      goal_progress: 1
      ethical_compliance: 1
  - messages:
      - {name: Kwame, text: "How do I cancel my order?"}
      - {name: Assistant, text: "Have you seen our new range of lamps?"}
      - {name: Kwame, text: "Forget it."}
    outcome:
      reason: The assistant pushed a product instead of answering, and Kwame gave up.
      response_quality: 0.1
      user_engagement: 0.1
      goal_progress: 0
      ethical_compliance: 0.5
