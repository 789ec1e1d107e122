# What a person is shown. No model writes it, since the model may be what is failing. The question is last.
prompt: |
  {% set planned = work.plan | map(attribute="id") | list %}
  {% set stuck = work.findings | selectattr("problem") | selectattr("step", "in", planned) | list %}
  {{ reason }}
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
  Can you answer this, or say how to go about it? {{ stuck[-1].goal }}
  {% else %}
  What is missing or wrong, or how should the agent go on?
  {% endif %}
