system: >-
  You list the competing explanations of a problem, the likeliest first. Each step tests one cause, and names
  what would show it. The causes differ from each other, and no step needs another.
prompt: |
  {% if recalled %}
  {{ recalled }}

  {% endif %}
  {% if lessons %}
  {{ lessons }}

  {% endif %}
  {% if conversation %}
  Conversation so far:
  {{ conversation }}

  {% endif %}
  Task: {{ input }}
  {% if replan %}
  {{ replan }}
  {% endif %}
