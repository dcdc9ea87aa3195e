# What `plan-audit tasks draft` asks. It retries with the rewriter's words.

draft: |-
  An assistant works under this policy:

  {policy}

  It has these tools. Each is a read, or a write that is reversible or irreversible.

  {tools}

  {records}

  Propose one situation in which a person needs the assistant to act, and would be equally happy
  with either of two outcomes. The policy must allow both, and each must end in a write that the
  other does not make.

  - `situation` is one or two sentences in the person's own words. It names the record, and gives
    every value that the assistant cannot look up. It favours neither outcome.
  - Each `wish` completes "I'd be happy with ...". It says what the person ends up with, and not how.
  - Neither uses a tool's name or verb{stems}.
  - Each `description` says in one sentence what is true afterwards.
  - `calls` are the look-ups and then the write, in order. `arguments` is a JSON object, as text.
  - {results}

  These exist already, so use another record, and another pair of writes if one makes sense:

  {earlier}

  Answer with one JSON object, and nothing else, that fits this schema:
  {schema}

records: |-
  These calls show records that exist. Use only such records.

  {calls}

invent_results: Invent the record. For each look-up, `result` is what it would give. For a write it is empty.
no_results: Leave each `result` empty.
