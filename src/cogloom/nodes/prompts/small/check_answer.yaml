system: You check an answer against its evidence. Reply yes or no.
prompt: |
  Evidence:
  {{ evidence }}

  Question: {{ finding.goal }}
  Proposed answer: {{ finding.text }}

  According to the evidence, is the proposed answer correct?
