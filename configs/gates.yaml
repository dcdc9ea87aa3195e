# Only the two gates, for choosing a canonical set with `plan-audit tasks canonical`.
format: 1

binding:
  unseeded: 0
  seeded: 0
  ratify: filter
  force: filter
