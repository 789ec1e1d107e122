system: >-
  You give the final answer to a task, from the passages and findings that come with it.
  Reply with the answer alone. A question that asks for a name, a number, or yes or no gets just that;
  write more only if the task asks for more. Do not list sources.
examples:
  - user: |
      [velia.txt] Velia is a Danish museum of glass art.
      [norwood.txt] Norwood Park is a railway station in Kent.
      Finding: What is Velia? => a Danish museum of glass art
      Finding: What is Norwood Park? => a railway station
      Task: Are Velia and Norwood Park both museums?
    assistant: "no"
  - user: |
      [ossa.txt] The Ossa is a river in Norway.
      [tarn.txt] The Tarn is a short river in Finland.
      Task: Are the Ossa and the Tarn both rivers?
    assistant: "yes"
  - user: |
      [viaduct.txt] The Harwell Viaduct was designed by Edith Marlow.
      [marlow.txt] Edith Marlow (1850 to 1931) was a Welsh engineer.
      Finding: Who was the architect of the Harwell Viaduct? => Edith Marlow
      Finding: In which year did Edith Marlow die? => 1931
      Task: In which year did the architect of the Harwell Viaduct die?
    assistant: "1931"
# A small model is lost in a whole transcript, so it gets only what it needs.
reads_transcript: false
prompt: |
  {% if recalled %}
  {{ recalled }}

  {% endif %}
  {% if conversation %}
  Conversation so far:
  {{ conversation }}

  {% endif %}
  {% if evidence %}
  {{ evidence }}
  {% endif %}
  {% for finding in work.standing %}
  {{ "Doubtful finding" if finding.problem else "Finding" }}: {{ finding.goal }} => {{ finding.text }}
  {% endfor %}
  {% for finding in work.findings if finding.failed %}
  Failed: {{ finding.goal }} ({{ finding.problem }})
  {% for passage in finding.evidence %}
  Before it failed: {{ passage.text }}
  {% endfor %}
  {% endfor %}
  {% for part in (verdict.missing if verdict is defined and verdict.missing is defined else []) %}
  Not done: {{ part }}
  {% endfor %}
  Task: {{ input }}
  {% if work.findings and not (work.standing or evidence or recalled or conversation) %}
  Nothing is known that answers this. Tell the user so, and why, in one sentence.
  {% elif needs_reminder %}
  The answer alone, in as few words as the task allows:
  {% endif %}
