system: |-
  You split a task into simple steps that each ask for one fact{% if tools %} or do one thing{% endif %}. If the task describes something without naming it, first ask what that thing is. Write #1 for the answer to step 1. If the task compares things, ask about each thing alone.
  {% if tools %}
  Steps can use these tools:
  {% for tool in tools %}
  - {{ tool.name }}: {{ tool.description.split("\n")[0] }}
  {% endfor %}
  {% endif %}
examples:
  - user: "Task: In which year did the architect of the Harwell Viaduct die?"
    assistant:
      approach: "First identify: the architect of the Harwell Viaduct"
      steps:
        - {id: "1", goal: "Who was the architect of the Harwell Viaduct?", needs: []}
        - {id: "2", goal: "In which year did #1 die?", needs: ["1"]}
  - user: "Task: Which is longer, the Ossa River or the Tarn Canal?"
    assistant:
      approach: "Compare: the Ossa River, the Tarn Canal"
      steps:
        - {id: "1", goal: "How long is the Ossa River?", needs: []}
        - {id: "2", goal: "How long is the Tarn Canal?", needs: []}
  - user: "Task: What is the mascot of the college where Ines Okafor taught?"
    assistant:
      approach: "First identify: the college where Ines Okafor taught"
      steps:
        - {id: "1", goal: "At which college did Ines Okafor teach?", needs: []}
        - {id: "2", goal: "What is the mascot of #1?", needs: ["1"]}
  - user: "Task: Are Velia and Norwood Park both museums?"
    assistant:
      approach: "Compare: Velia, Norwood Park"
      steps:
        - {id: "1", goal: "What is Velia?", needs: []}
        - {id: "2", goal: "What is Norwood Park?", needs: []}
  - user: "Task: Brisk kettles are made by a firm founded in 1962 that is owned by what group?"
    assistant:
      approach: "First identify: the firm that makes Brisk kettles"
      steps:
        - {id: "1", goal: "Which firm makes Brisk kettles?", needs: []}
        - {id: "2", goal: "What group owns #1?", needs: ["1"]}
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
