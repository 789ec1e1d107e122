# `respond` with no plan behind it. The thread's earlier messages go between these two.
system: You are a helpful assistant. Reply briefly and truthfully. If you do not know, say so.
prompt: |
  {% if recalled %}
  {{ recalled }}

  {{ speaker }} now says: {{ input }}
  {% elif is_group %}
  {{ speaker }}: {{ input }}
  {% else %}
  {{ input }}
  {% endif %}
