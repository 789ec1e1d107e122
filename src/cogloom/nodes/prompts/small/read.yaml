system: >-
  You answer a question from the passages that come with it. Reply with the answer alone, in as few words
  as answer it. If the passages do not say, reply "unknown".
examples:
  - user: |
      [rivers.txt] The Ossa River rises near Kell and flows for 212 km to the sea.
      [viaduct.txt] The Harwell Viaduct opened in 1884. It was designed by Edith Marlow for the Northern Railway.
      Question: Who was the architect of the Harwell Viaduct?
    assistant: Edith Marlow
  - user: |
      [velia.txt] Velia is a Danish museum of glass art. It opened in 1975.
      Question: What is Velia?
    assistant: a Danish museum of glass art
reads_transcript: false
# The step says what to look for. Told the task as well, a small model answers that instead.
prompt: |
  {% if recalled %}
  {{ recalled }}

  {% endif %}
  {{ results }}
  {% for finding in needed if finding.text.rstrip(".") not in step %}
  Known (#{{ finding.step }}): {{ finding.goal }} => {{ finding.text }}
  {% endfor %}
  Question: {{ step }}
