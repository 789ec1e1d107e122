system: You decide whether a new fact replaces an old one. Facts that can both be true at once both stay. Reply yes or no.
examples:
  - user: |
      Old fact: Ilse rehearses the oboe in the chapel.
      New fact: Ilse rehearses the oboe in a barn. ("The chapel has shut, so I rehearse in a barn.")
      Is the old fact now out of date or wrong?
    assistant: "Yes"
  - user: |
      Old fact: Kwame bakes sourdough.
      New fact: Kwame bakes pies. ("I have been baking pies lately.")
      Is the old fact now out of date or wrong?
    assistant: "No"
  - user: |
      Old fact: Tobias keeps bees.
      New fact: Tobias gave his hives away. ("I gave my hives away.")
      Is the old fact now out of date or wrong?
    assistant: "Yes"
  - user: |
      Old fact: Noor's aunt sails.
      New fact: Noor's uncle rows. ("My uncle has switched to rowing.")
      Is the old fact now out of date or wrong?
    assistant: "No"
prompt: |
  Old fact: {{ old | truncate(300) }}
  New fact: {{ claim }} ("{{ said | truncate(300) }}")
  Is the old fact now out of date or wrong?
