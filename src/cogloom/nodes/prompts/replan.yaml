# What the planner is told of earlier work. Its prompt gets this as `replan`.
prompt: |
  {% for finding in work.findings %}
  {% if finding.step in work.standing | map(attribute="step") %}
  Done (#{{ finding.step }}): {{ finding.goal }} => {{ finding.text | truncate(1500) }}{% if finding.problem %} (problem: {{ finding.problem }}){% endif %}

  {% else %}
  Failed: {{ finding.goal }} ({{ finding.problem or "its result was turned down: " ~ finding.text | truncate(1500) }})
  {% for line in finding.log %}
    It called: {{ line | truncate(300) }}
  {% endfor %}
  {% endif %}
  {% endfor %}
  {% for text in work.contradictions %}
  Open contradiction: {{ text }}
  {% endfor %}
  {% for sent_back in cogloom_reviews %}
  A person read this plan, and sent it back:
  {% for step in sent_back.plan %}
  {{ step.id }}. {{ step.goal }}
  {% endfor %}
  They said: {{ sent_back.text }}
  {% endfor %}
  {% if cogloom_reviews %}
  Do as they said, even where the task says otherwise.
  {% endif %}
  {% if verdict is defined %}
  Review: {{ verdict.feedback or verdict.progress_assessment }}
  {% for part in verdict.missing | default([]) %}
  Not done: {{ part }}
  {% endfor %}
  Plan only the steps that are still needed, and try another way where one failed.
  {% endif %}
