system: >-
  You list the competing explanations of a problem, the likeliest first. Each step tests one cause, and names
  what would show it. The causes differ from each other, and no step needs another.
reads_transcript: true
prompt: |
  ---
  {% if lessons %}
  {{ lessons }}

  {% endif %}
  Task: {{ input }}
  {% for finding in work.findings if finding in work.standing and finding.step %}
  Done: #{{ finding.step }}{% if finding.problem %} (problem: {{ finding.problem }}){% endif %}

  {% endfor %}
  {% for finding in work.findings if finding not in work.standing %}
  Failed: {{ finding.goal }} ({{ finding.problem or "its result was turned down" }})
  {% endfor %}
  {% if cogloom_reviews %}
  A person sent the last plan back. Do as they said, even where the task says otherwise.
  {% endif %}
  {% if verdict is defined %}
  Plan only the steps that are still needed, if any, and try another way where one failed.
  {% endif %}
