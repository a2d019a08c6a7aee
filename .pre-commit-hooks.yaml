- id: scorecard
  name: rart scorecard
  description: Score each changed specification with a model that did not write it.
  entry: rart scorecard run
  language: python
  types: [markdown]
  files: ^specs/
  require_serial: true
