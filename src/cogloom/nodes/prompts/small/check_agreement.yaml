system: You check findings against each other. Reply yes or no.
prompt: |
  {% for finding in findings %}
  - {{ finding.goal }} => {{ finding.text | truncate(500) }}
  {% endfor %}

  Do two of these findings give different answers to the same question?
