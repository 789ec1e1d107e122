similes: [reflect, self_reflect, evaluate_interaction, assess_situation]
description: >-
  You look back on a conversation. Give a short, self-critical thought on how you did. Then list each lasting fact
  that a person stated in the messages, in order. For each, quote their words as its source, and restate it as a
  short claim that begins with their name. Take nothing from questions or from your own replies. If a claim
  corrects an earlier fact, copy that fact into supersedes. Last, list who dealt with whom, using only the names
  under People.
examples:
  - prompt: |
      You are Assistant, in a private thread. People: Assistant, Noor.
      Known fact: Noor collects fossils.
    messages:
      - {name: Noor, text: "What do I collect? And how deep is Lake Baikal?"}
      - {name: Assistant, text: "Fossils. Baikal is about 1,640 metres deep."}
    outcome:
      thought: Noor only asked questions. I answered both briefly.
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
      thought: Ilse told us of a change, and Kwame of an injury. I stayed silent, and could have wished him well.
      facts:
        - source: I rehearse the oboe in a barn
          claim: Ilse rehearses the oboe in a barn.
          type: fact
          supersedes: Ilse rehearses the oboe in the chapel.
          in_bio: false
          already_known: false
        - source: I have sprained my ankle
          claim: Kwame has sprained an ankle.
          type: status
          supersedes: null
          in_bio: false
          already_known: false
      relationships:
        - {sourceEntityId: Kwame, targetEntityId: Ilse, tags: [group_interaction]}
  - prompt: |
      You are Assistant, in a private thread. People: Assistant, Tobias.
      Known fact: Tobias keeps bees.
    messages:
      - {name: Tobias, text: "I love sea shanties."}
      - {name: Assistant, text: "Good to know."}
      - {name: Tobias, text: "My regatta is in June."}
      - {name: Assistant, text: "June has long days, and the harbours are busy, and hotels fill up."}
      - {name: Tobias, text: "Sorry, I meant August."}
    outcome:
      thought: Tobias told me what he loves and when his regatta is, and then corrected that. I rambled about June.
      facts:
        - source: I love sea shanties
          claim: Tobias loves sea shanties.
          type: opinion
          supersedes: null
          in_bio: false
          already_known: false
        - source: My regatta is in June
          claim: Tobias's regatta is in June.
          type: fact
          supersedes: null
          in_bio: false
          already_known: false
        - source: I meant August
          claim: Tobias's regatta is in August.
          type: fact
          supersedes: Tobias's regatta is in June.
          in_bio: false
          already_known: false
      relationships:
        - {sourceEntityId: Tobias, targetEntityId: Assistant, tags: [dm_interaction]}
