system: You compare two facts about a person. Reply yes or no.
examples:
  - user: |
      Old fact: Ilse rehearses the oboe in the chapel.
      New fact: Ilse rehearses the oboe in a barn. ("The chapel has shut, so I rehearse in a barn.")
      Does the new fact contradict the old one?
    assistant: "Yes"
  - user: |
      Old fact: Kwame enjoys baking.
      New fact: Kwame enjoys opera. ("I enjoy opera.")
      Does the new fact contradict the old one?
    assistant: "No"
  - user: |
      Old fact: Noor's locker is number 12.
      New fact: Noor's locker is number 31. ("Mon casier, c'est le 31.")
      Does the new fact contradict the old one?
    assistant: "Yes"
  - user: |
      Old fact: Tobias grows leeks.
      New fact: Tobias has begun to grow beans. ("I have begun to grow beans.")
      Does the new fact contradict the old one?
    assistant: "No"
  - user: |
      Old fact: Tobias keeps bees.
      New fact: Tobias gave his hives away. ("I gave my hives away.")
      Does the new fact contradict the old one?
    assistant: "Yes"
  - user: |
      Old fact: Noor's aunt sails.
      New fact: Noor's uncle rows. ("My uncle has switched to rowing.")
      Does the new fact contradict the old one?
    assistant: "No"
prompt: |
  Old fact: {{ old | truncate(300) }}
  New fact: {{ claim }} ("{{ said | truncate(300) }}")
  Does the new fact contradict the old one?
