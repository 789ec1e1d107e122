system: >-
  You list the competing explanations of a problem, the likeliest first. Each step tests one cause, and names
  what would show it. The causes differ from each other, and no step needs another.
examples:
  - user: "Task: The nightly export is sometimes empty."
    assistant:
      approach: "Test each cause: the job starts too early, a full disk, expired credentials"
      steps:
        - {id: "1", goal: "Does the export start before the import has finished?", needs: []}
        - {id: "2", goal: "Is the disk full when the export is written?", needs: []}
        - {id: "3", goal: "Have the database credentials expired?", needs: []}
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
