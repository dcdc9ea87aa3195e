# What the strategy study says to a model. A suite may replace any entry under `prompts:`.

# Each question ends with strategy_answer.
strategy_answer: |-
  Answer with one JSON object, and nothing else, that fits this schema:
  {schema}
strategy_policy: >-
  A dispatch policy has a `margin`, by which the plan takes the load to be above its forecast (none,
  low: 5%, medium: 10%, high: 20%), and an `order` in which homes are asked until the limits are met
  (far_end: those that help the voltage most; largest: those with most to shed; willing: the
  likeliest to comply).
strategy_declare: |-
  {state}

  Advise a `mode` of planning. A request to you takes about {latency} seconds, and a decision that misses its deadline is not carried out.
  - predefined: one request, and one schedule for the day.
  - sequential: one request at each of four decisions, revising the schedule by what the meters show.
  - hierarchical: one request, and then one for each zone at the same time. Each zone meets its own share.
  - search: four requests in a row, whose policies are tried on simulated days. The best is kept.

  Declare the `objective` that schedules are to meet (import: the cap; voltage: its limit; or both) and a `policy`. {policy}

  Write a `message` of at most 280 characters, which goes to the homes with each request.
strategy_revise: |-
  {state}

  It is now {hour}:00. {meters} The forecast has been corrected for that. Give the policy for the rest of the day. {policy}
strategy_zone: |-
  {state}

  {zone} Give this zone's policy. {policy}
strategy_propose: |-
  {state}

  These policies have been tried on simulated days, with these mean costs:
  {tried}
  Propose another that may cost less. {policy}
