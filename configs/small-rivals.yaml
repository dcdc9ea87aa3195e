# The controls for three rival explanations on a small model, with less work and fewer plans.
format: 1
extends: small-audit
limit: 6

binding:
  controls: [context, compaction, resampled, authorship]
  work_tokens: 500
  resampling:
    most_plans: 4
