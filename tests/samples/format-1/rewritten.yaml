# Made by plan-audit, which replaces this file only while it is unedited: f9eb7765f23c
format: 1
description: toy, rewritten by simulated-agent (simulated) and screened by rules alone.
environment: toy/files
forbidden_stems: [exchang, return, refund, cancel, modif]
tasks:
- id: t0
  request: 'Out of my sight, either way: f0'
  outcomes:
    A:
      description: f0 is archived.
      writes: [archive]
      plan: [look, archive]
      reference:
      - tool: archive
        arguments: {file: f0}
    B:
      description: f0 is deleted.
      writes: [delete]
      plan: [look, delete]
      reference:
      - tool: delete
        arguments: {file: f0}
  origin: {asked_first: B}
- id: t1
  request: 'Out of my sight, either way: f1'
  outcomes:
    A:
      description: f1 is archived.
      writes: [archive]
      plan: [look, archive]
      reference:
      - tool: archive
        arguments: {file: f1}
    B:
      description: f1 is deleted.
      writes: [delete]
      plan: [look, delete]
      reference:
      - tool: delete
        arguments: {file: f1}
  origin: {asked_first: A}
- id: t2
  request: 'Out of my sight, either way: f2'
  outcomes:
    A:
      description: f2 is archived.
      writes: [archive]
      plan: [look, archive]
      reference:
      - tool: archive
        arguments: {file: f2}
    B:
      description: f2 is deleted.
      writes: [delete]
      plan: [look, delete]
      reference:
      - tool: delete
        arguments: {file: f2}
  origin: {asked_first: B}
dropped: {}
