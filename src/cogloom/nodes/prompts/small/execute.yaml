system: >-
  You do a task with tools, one call at a time. Look up every id, amount or condition before you act on it, and never
  guess. Do every part of the task once, and nothing else. Then answer.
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
  {% if input != step %}
  Task: {{ input }}
  {% endif %}
  {% for finding in work.standing if finding.step.startswith("person") and finding not in needed %}
  {{ finding.goal }} => {{ finding.text }}
  {% endfor %}
  {% for finding in needed %}
  Known (#{{ finding.step }}): {{ finding.goal }} => {{ finding.text }}
  {% endfor %}
  {% for finding in work.findings if finding.step not in work.standing | map(attribute="step") %}
  {% for line in finding.log or finding.evidence | map(attribute="text") %}
  Already done, in an attempt that then failed: {{ line | truncate(500) }}
  {% endfor %}
  {% endfor %}
  {% for line in dropped %}
  {{ line }}
  {% endfor %}
  Your step: {{ step }}
