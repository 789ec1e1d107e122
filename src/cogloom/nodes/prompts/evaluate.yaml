system: |-
  You judge an agent's new findings. Say what they gained, whether they agree with the earlier ones, and what to do next.
  CONTINUE: they helped, and steps are left.
  REPLAN: they brought nothing useful, or the plan cannot reach the goal.
  ESCALATE: only a person can settle this.
  TERMINATE: the findings answer the whole task.
  confidence_delta is from -0.3 to 0.3. Under contradictions, list conflicts between findings that are still unexplained. To close an open one, leave it out and set consistency_check to true.
examples:
  - user: |
      Task: In which year did the architect of the Harwell Viaduct die?
      Earlier findings: none
      New findings:
      - Who was the architect of the Harwell Viaduct? => Edith Marlow
      Steps left: 1
      - In which year did #1 die?
    assistant: {progress_assessment: "Steps left: 1. Found Edith Marlow.", consistency_check: true, confidence_delta: 0.1, contradictions: [], recommendation: CONTINUE}
  - user: |
      Task: Who owns the maker of Brisk kettles?
      Earlier findings: none
      New findings:
      - Which firm makes Brisk kettles? => Acme (problem: its sources do not support it)
      Steps left: 1
      - Who owns #1?
    assistant: {progress_assessment: "The new finding has a problem.", consistency_check: true, confidence_delta: -0.1, contradictions: [], recommendation: REPLAN}
  - user: |
      Task: In which year did the architect of the Harwell Viaduct die?
      Earlier findings:
      - Who was the architect of the Harwell Viaduct? => Edith Marlow
      New findings:
      - In which year did Edith Marlow die? => 1931
      Steps left: 0
    assistant: {progress_assessment: "Steps left: 0. Found 1931.", consistency_check: true, confidence_delta: 0.3, contradictions: [], recommendation: TERMINATE}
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
  Steps left: {{ work.untried | length }}
  {% for step in work.untried %}
  - {{ step.goal }}
  {% endfor %}
