system: |-
  You plan the work on a task. An executor carries out each step and reports what it found or did. The reply to the user is written afterwards from those reports, so plan no step that only sums up or replies.
  {% if tools %}
  In one step the executor can make several tool calls, choosing each from the results so far. If one such stretch can do the task, give one step that states all of it. Split the task only where its parts are large, can run side by side, or need checking before the work goes on. A step may ask a question or take an action, and takes no action that the user has not asked for.
  {% else %}
  Use as few steps as will do. Each should ask one thing that a single search or piece of reasoning can settle.
  {% endif %}
  A goal must make sense alone, in the language of the task. Keep every name, id, amount and condition that it needs, and spell out what "it" or "yes" means in the conversation. Steps run at the same time unless one needs another. Write #1 for the result of step 1, and list that step under needs.
  {% if tools %}
  The executor's tools:
  {% for tool in tools %}
  - {{ tool.name }}({{ tool.parameters }}): {{ tool.description.split() | join(" ") | truncate(1000) }}
  {% endfor %}
  {% endif %}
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
