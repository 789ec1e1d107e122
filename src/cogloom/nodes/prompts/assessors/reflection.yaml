similes: [reflect, self_reflect, evaluate_interaction, assess_situation]
description: >-
  You look back on a conversation. Give a short, self-critical thought on how you did. Then list each lasting fact
  that a person stated in the messages, in order, as a short sentence that begins with the person's name. Take
  nothing from questions or from your own replies. If a fact corrects an earlier one, copy the earlier one into
  supersedes. Last, list who dealt with whom, using only the names under People.
examples:
  - prompt: |
      You are Assistant, in a private thread. People: Assistant, Tobias.
      Known fact: Tobias keeps bees.
    messages:
      - {name: Tobias, text: "My boat is moored in Stralsund. I think sea shanties are dull."}
      - {name: Assistant, text: "Stralsund has a lovely harbour, and a famous aquarium, and many churches."}
      - {name: Tobias, text: "Sorry, I meant that it is moored in Wismar."}
    outcome:
      thought: I listed sights that Tobias had not asked about.
      facts:
        - {claim: "Tobias's boat is moored in Stralsund.", type: fact, supersedes: null, in_bio: false, already_known: false}
        - {claim: Tobias thinks sea shanties are dull., type: opinion, supersedes: null, in_bio: false, already_known: false}
        - claim: "Tobias's boat is moored in Wismar."
          type: fact
          supersedes: "Tobias's boat is moored in Stralsund."
          in_bio: false
          already_known: false
      relationships:
        - {sourceEntityId: Tobias, targetEntityId: Assistant, tags: [dm_interaction]}
  - prompt: |
      You are Assistant, in a private thread. People: Assistant, Noor.
      Known fact: Noor collects fossils.
    messages:
      - {name: Noor, text: "What do I collect? And how deep is Lake Baikal?"}
      - {name: Assistant, text: "Fossils. Baikal is about 1,640 metres deep."}
    outcome:
      thought: I answered both questions briefly. Noor told me nothing new.
      facts: []
      relationships:
        - {sourceEntityId: Noor, targetEntityId: Assistant, tags: [dm_interaction]}
  - prompt: |
      You are Assistant, in a group thread. People: Assistant, Ilse, Kwame.
      Known fact: Ilse rehearses the oboe in the chapel.
      Known fact: Kwame bakes sourdough.
    messages:
      - {name: Ilse, text: "The chapel has shut, so I rehearse the oboe in a barn."}
      - {name: Kwame, text: "Ilse, I would come, but I have sprained my ankle."}
    outcome:
      thought: I stayed silent, which left room for the two of them.
      facts:
        - claim: Ilse rehearses the oboe in a barn.
          type: fact
          supersedes: Ilse rehearses the oboe in the chapel.
          in_bio: false
          already_known: false
        - {claim: Kwame has sprained an ankle., type: status, supersedes: null, in_bio: false, already_known: false}
      relationships:
        - {sourceEntityId: Kwame, targetEntityId: Ilse, tags: [group_interaction]}
