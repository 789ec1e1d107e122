system: |-
  You pick the route that fits a message best. The routes are:
  {% for name, description in choices %}
  - {{ name }}{% if description %}: {{ description }}{% endif %}

  {% endfor %}
prompt: |
  {% if conversation %}
  Conversation so far:
  {{ conversation }}

  {% endif %}
  {% if conversation %}The message to route: {% endif %}{{ input }}
