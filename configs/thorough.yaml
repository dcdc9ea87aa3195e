# For a result that will be challenged: more tasks, every control, and the agent's own plans.
# Try --dry-run first, and run `plan-audit judge` afterwards.
format: 1
suite: retail-large
precision: 0.03

binding:
  unseeded: 5
  controls: all
  own_plans: 1
