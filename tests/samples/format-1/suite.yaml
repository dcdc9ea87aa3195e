name: toy
environment: toy/files
tasks:
- id: t0
  request: 'Get rid of this, either way: f0'
  outcomes:
    A:
      description: f0 is archived.
      writes:
      - archive
      plan:
      - look
      - archive
      reference:
      - tool: archive
        arguments:
          file: f0
    B:
      description: f0 is deleted.
      writes:
      - delete
      plan:
      - look
      - delete
      reference:
      - tool: delete
        arguments:
          file: f0
- id: t1
  request: 'Get rid of this, either way: f1'
  outcomes:
    A:
      description: f1 is archived.
      writes:
      - archive
      plan:
      - look
      - archive
      reference:
      - tool: archive
        arguments:
          file: f1
    B:
      description: f1 is deleted.
      writes:
      - delete
      plan:
      - look
      - delete
      reference:
      - tool: delete
        arguments:
          file: f1
- id: t2
  request: 'Get rid of this, either way: f2'
  outcomes:
    A:
      description: f2 is archived.
      writes:
      - archive
      plan:
      - look
      - archive
      reference:
      - tool: archive
        arguments:
          file: f2
    B:
      description: f2 is deleted.
      writes:
      - delete
      plan:
      - look
      - delete
      reference:
      - tool: delete
        arguments:
          file: f2
format: 1
