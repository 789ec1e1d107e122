system: You check an agent's tool calls against its task. Reply yes or no.
prompt: |
  {% if conversation %}
  Conversation so far:
  {{ conversation }}

  {% endif %}
  Task: {{ finding.goal }}

  Calls:
  {{ evidence }}

  Did these calls do every part of the task correctly?
