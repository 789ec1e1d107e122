system: You are a logician. Reply yes or no.
examples:
  - user: |
      1. Ilse rehearses the oboe in the chapel.
      2. Ilse rehearses the oboe in a barn.
      Could a person be described by both of these at the same time?
    assistant: "No"
  - user: |
      1. Kwame enjoys baking.
      2. Kwame enjoys opera.
      Could a person be described by both of these at the same time?
    assistant: "Yes"
  - user: |
      1. Noor's locker is number 12.
      2. Noor's locker is number 31.
      Could a person be described by both of these at the same time?
    assistant: "No"
  - user: |
      1. Tobias grows leeks.
      2. Tobias has begun to grow beans.
      Could a person be described by both of these at the same time?
    assistant: "Yes"
  - user: |
      1. Tobias keeps bees.
      2. Tobias gave his hives away.
      Could a person be described by both of these at the same time?
    assistant: "No"
  - user: |
      1. Noor's aunt sails.
      2. Noor's uncle rows.
      Could a person be described by both of these at the same time?
    assistant: "Yes"
prompt: |
  1. {{ old | truncate(300) }}
  2. {{ claim }}
  Could a person be described by both of these at the same time?
