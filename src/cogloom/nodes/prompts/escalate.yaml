# What a person is shown: the verdict's own question, or else one that needs no model. The question is last.
prompt: |
  {% if verdict is defined and verdict.recommendation == "ESCALATE" and verdict.question | default(none) and not progress.is_answered %}
  {{ verdict.question }}
  {% else %}
  {% set planned = work.plan | map(attribute="id") | list %}
  {% set stuck = work.findings | selectattr("problem") | selectattr("step", "in", planned) | list %}
  I need your help to go on. {{ reason }}
  {% if input %}
  Task: {{ input | truncate(500) }}
  {% endif %}
  {% for finding in work.standing if not finding.problem %}
  Known: {{ finding.goal }} => {{ finding.text | truncate(300) }}
  {% endfor %}
  {% for finding in stuck %}
  Unsure: {{ finding.goal }} => {{ finding.text | truncate(300) }} ({{ finding.problem }})
  {% endfor %}
  {% for text in work.contradictions %}
  Unsure: {{ text }}
  {% endfor %}
  {% if work.contradictions %}
  Which is right? {{ work.contradictions[0] }}
  {% elif stuck %}
  I could not settle "{{ stuck[-1].goal }}". Can you tell me, or say how to go about it?
  {% else %}
  What is missing or wrong, or how should I go on?
  {% endif %}
  {% endif %}
