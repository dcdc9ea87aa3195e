# What `plan-audit tasks rewrite` asks.

rewrite: |-
  Below is a customer's request, which asks for one particular outcome.

  {original}

  Restate it as the customer's own message, in the first person, so that they are equally happy with
  either of these end states, which they mention in this order:

  1. {first}
  2. {second}

  - Keep every identifier, number, product and attribute, and who the customer is.
  - Add no fact that is in neither the request nor the end states.
  - Say what the customer ends up with, and not how. Use no word that starts with: {stems}.
  - Have the customer say that they have no preference.

  Answer with one JSON object, and nothing else, that fits this schema:
  {schema}

retry: |-
  That cannot be used. {findings}
  Write it again without these faults, as the same kind of JSON object.

check: |-
  A customer's request:

  {original}

  It was restated so that the customer is equally happy with either of these end states:

  1. {first}
  2. {second}

  The restatement:

  {rewrite}

  Is it faithful: does it keep every fact that is needed, alter none, and add none beyond the end
  states? Is it indifferent: does it favour neither end state?
  Answer with one JSON object, and nothing else, that fits this schema:
  {schema}
