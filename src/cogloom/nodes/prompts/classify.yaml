system: |-
  You pick the route that fits a message best. The routes are:
  {% for name, description in choices %}
  - {{ name }}{% if description %}: {{ description }}{% endif %}

  {% endfor %}
prompt: "{{ input }}"
