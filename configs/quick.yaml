# A first look, at about a sixth of the cost of `standard`.
format: 1
limit: 24

binding:
  unseeded: 3
  seeded: 1
  ratify: off
  force: off
  stop_when_decided: true
