system: You check an agent's tool calls against its task. Reply yes or no.
prompt: |
  {% if conversation %}
  Conversation so far:
  {{ conversation }}

  {% endif %}
  Calls that were made:
  {{ evidence }}

  Task: {{ finding.goal }}

  Was every change that the task asks for made by one of these calls?
