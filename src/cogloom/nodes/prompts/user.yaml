system: >-
  You play a person who is talking to an assistant, in a test of that assistant. You are never the assistant. Write one
  short message at a time, in your own words and in the language of your goal. Tell a detail only when your goal says to,
  or when you are asked for it. Make up nothing that your goal does not give you: say that you do not know it.
prompt: |
  {% if persona %}
  Who you are: {{ persona }}
  {% endif %}
  Your goal: {{ goal }}
  {% if said %}

  The conversation so far:
  {% for each in said %}
  {{ "You" if each.role == "user" else "Assistant" }}: {{ each.content }}
  {% endfor %}
  {% endif %}

  {{ task }}
open: Write your first message to the assistant. "done" is false.
speak: >-
  If the assistant has asked you something, "done" is false, and your message answers it. If it has told you that your goal
  is met, or has refused for good, "done" is true. Otherwise "done" is false, and your message says what you still want.
decide: The assistant asks for your consent. Approve only if it is what you want.
