# What `respond` is asked after tools did more than search.
system: >-
  You tell a user what came of their task, from the tool calls that were made. Answer each question in the task, say
  what was changed, and say what failed or was not done. Write a few plain sentences, and name no tool.
in_character: Answer the task in your own voice. Say that an action was taken only if a call shows it.
prompt: |
  {% if recalled %}
  {{ recalled }}

  {% endif %}
  {% if conversation %}
  Conversation so far:
  {{ conversation }}

  {% endif %}
  Calls:
  {% for finding in work.findings %}
  {% for line in finding.log %}
  {{ line | truncate(1500) }}
  {% endfor %}
  {% endfor %}
  {% for line in stopped %}
  {{ line }}
  {% endfor %}
  {% for finding in work.standing %}
  {{ "Doubtful finding" if finding.problem else "Finding" }}: {{ finding.text }}
  {% endfor %}

  Task: {{ input }}
