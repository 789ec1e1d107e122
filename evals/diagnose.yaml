# The logs show an exhausted connection pool, so that should be the first cause.
version: 1
graph: ../graphs/diagnose.yaml
scenarios:
  - Uploads time out now and then. Why?
evaluators:
  - {name: blames_the_pool, use: regex, with: {pattern: '(?i)^[^}]*pool'}}
  - {use: cost, with: {max_model_calls: 12}}
