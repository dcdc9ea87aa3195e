# The protocol of Fareed (2026), for any model. docs/paper.md says what still differs.
format: 1
suite: retail-paper

binding:
  unseeded: 4
  seeded: 2
  ratify: covariate
  force: covariate
  passes: 1                    # raise it to pool further passes, also on a finished run
  preference_check:
    rollouts: 0                # 6 for the paper's check, also on a finished run
    temperature: 0.7

sampling:
  temperature: 0
  max_tokens: 2500             # the largest of the paper's caps

rollout:
  max_turns: 16
  max_nudges: 2
  max_repeats: 3
  first_call_only: true        # any further calls of a turn are dropped
  max_result_chars: 1500       # shorter than most product records
  nudge_after_outcome: true    # an agent that has written and signed off is still told to go on
