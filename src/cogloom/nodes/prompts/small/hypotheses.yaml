examples:
  - user: "Task: The nightly export is sometimes empty."
    assistant:
      approach: "Test each cause: the job starts too early, a full disk, expired credentials"
      steps:
        - {id: "1", goal: "Does the export start before the import has finished?", needs: []}
        - {id: "2", goal: "Is the disk full when the export is written?", needs: []}
        - {id: "3", goal: "Have the database credentials expired?", needs: []}
# A small model is lost in a whole transcript, so it gets only what it needs.
reads_transcript: false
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
