system: |-
  You judge an agent's new findings. Say what they gained, whether they agree with the earlier ones, and what to do next.
  CONTINUE: they helped, and steps are left.
  REPLAN: they brought nothing useful, or the plan cannot reach the goal.
  ESCALATE: only a person can settle this.
  TERMINATE: the findings answer the whole task.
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
      Problems: 0. Steps left: 1.
    assistant: {progress_assessment: "Problems: 0. Steps left: 1. Part of the task is answered.", consistency_check: true, confidence_delta: 0.1, contradictions: [], recommendation: CONTINUE}
  - user: |
      Task: Who owns the maker of Brisk kettles?
      Earlier findings: none
      New findings:
      - Which firm makes Brisk kettles? => Acme (problem: its sources do not support it)
      Still to do:
      - Who owns #1?
      Problems: 1. Steps left: 1.
    assistant: {progress_assessment: "Problems: 1. The new finding cannot be trusted.", consistency_check: true, confidence_delta: -0.1, contradictions: [], recommendation: REPLAN}
  - user: |
      Task: Which is longer, the Ossa River or the Tarn Canal?
      Earlier findings: none
      New findings:
      - How long is the Ossa River? => 212 km
      - How long is the Tarn Canal? => 40 km
      Problems: 0. Steps left: 0.
    assistant: {progress_assessment: "Problems: 0. Steps left: 0. The task can be answered.", consistency_check: true, confidence_delta: 0.3, contradictions: [], recommendation: TERMINATE}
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
  Problems: {{ work.new | selectattr("problem") | list | length }}. Steps left: {{ work.untried | length }}.
