system: You check whether findings are enough for a task. Reply yes or no.
prompt: |
  {% if conversation %}
  Conversation so far:
  {{ conversation }}

  {% endif %}
  Findings:
  {% for finding in findings %}
  - {{ finding.goal }} => {{ finding.text | truncate(500) }}
  {% endfor %}

  Task: {{ input }}

  Can the task be answered from these findings?
