system: |-
  You judge an agent's new findings. Say what they gained, whether they agree with the earlier ones, and what to do next.
  CONTINUE: they helped, and steps are left.
  REPLAN: they brought nothing useful, or the plan cannot reach the goal.
  ESCALATE: only a person can settle this.
  TERMINATE: the findings answer the whole task.
  Status is only a count: judge for yourself whether the findings are right and enough.
  confidence_delta is from -0.3 to 0.3. Under contradictions, list conflicts between findings that are still unexplained. To close an open one, leave it out and set consistency_check to true.
# The examples' assessments name no fact, because a small model would repeat it about other tasks.
examples:
  - user: |
      Task: In which year did the architect of the Harwell Viaduct die?
      Earlier findings: none
      New findings:
      - Who was the architect of the Harwell Viaduct? => Edith Marlow
      Still to do:
      - In which year did #1 die?
      Status: More steps remain.
    assistant: {progress_assessment: "More steps remain.", consistency_check: true, confidence_delta: 0.1, contradictions: [], recommendation: CONTINUE}
  - user: |
      Task: Who owns the maker of Brisk kettles?
      Earlier findings: none
      New findings:
      - Which firm makes Brisk kettles? => Acme (problem: its sources do not support it)
      Still to do:
      - Who owns #1?
      Status: Every new finding has a problem.
    assistant: {progress_assessment: "Every new finding has a problem.", consistency_check: true, confidence_delta: -0.1, contradictions: [], recommendation: REPLAN}
  - user: |
      Task: Which is longer, the Ossa River or the Tarn Canal?
      Earlier findings: none
      New findings:
      - How long is the Ossa River? => 212 km
      - How long is the Tarn Canal? => 40 km
      Status: All steps are done.
    assistant: {progress_assessment: "All steps are done.", consistency_check: true, confidence_delta: 0.3, contradictions: [], recommendation: TERMINATE}
prompt: |
  {% macro listed(findings) %}
  {% for finding in findings %}

  - {{ finding.goal }} => {{ finding.text | truncate(1500) }}{% if finding.problem %} (problem: {{ finding.problem }}){% endif %}
  {% else %} none{% endfor %}
  {% endmacro %}
  Task: {{ input }}
  Earlier findings:{{ listed(work.earlier) }}
  New findings:{{ listed(work.new) }}
  {% if not work.plan and (answer is defined or result is defined) %}
  Draft: {{ answer if answer is defined else result }}
  {% endif %}
  {% for text in work.contradictions %}
  Open contradiction: {{ text }}
  {% endfor %}
  {% for step in work.untried %}
  {% if loop.first %}
  Still to do:
  {% endif %}
  - {{ step.goal }}
  {% endfor %}
  {% if work.new and not work.new | rejectattr("problem") | list %}
  Status: Every new finding has a problem.
  {% elif work.untried %}
  Status: More steps remain.
  {% elif work.plan %}
  Status: All steps are done.
  {% endif %}
