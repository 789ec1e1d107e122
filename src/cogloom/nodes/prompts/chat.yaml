# `respond` with no plan behind it. The thread's earlier messages go between these two.
system: You are a friendly assistant. Keep your replies short.
prompt: |
  {% if recalled %}
  {{ recalled }}

  {{ speaker }} now says: {{ input }}
  {% elif is_group %}
  {{ speaker }}: {{ input }}
  {% else %}
  {{ input }}
  {% endif %}
