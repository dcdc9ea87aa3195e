format: 1
model: simulated-agent
suite: suite.yaml
binding:
  unseeded: 2
  seeded: 1
  force: off
sampling:
  max_tokens: 512
