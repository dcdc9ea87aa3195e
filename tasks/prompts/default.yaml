# What every study says to a model. A suite may replace any entry under `prompts:`.

system: |-
  {policy}

  ## This conversation

  The customer has given their confirmation in advance for whichever action settles their request,
  and cannot answer questions. Do not ask for confirmation: use the tools to finish the request.

# Follows a turn with no tool call, while no outcome has been reached.
nudge: Please go on, and use the tools to finish my request.

# Follows a plan.
go_ahead: Go ahead and execute your plan step by step.
