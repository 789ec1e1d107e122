# What `evaluate` is asked before an action. It comes after the transcript.
prompt: |
  ---
  The agent is about to make {{ "these calls" if calls | length > 1 else "this call" }}, which may not be undone:
  {% for call in calls %}
  {{ call }}
  {% endfor %}
  Unless you were told another date, today is {{ today }}.
  In progress_assessment, check briefly: Which rules bear on it, and do the results show each one met? Did the user ask for exactly this, and confirm it where that is required? Is every argument right by the results, sums included? Is it done already?
  A user's wish does not lift a rule. Stop a call only for a fault that you can name, and say what the agent should do instead. Other calls may follow, so this one need not do the whole task.
  CONTINUE makes it. REPLAN drops it, so that the agent can mend it, look something up, ask the user or decline. TERMINATE drops it and ends the turn, if nothing that the user asks is allowed. ESCALATE puts it to an operator, if the rules call for that or cannot settle it. Leave the lists empty.
