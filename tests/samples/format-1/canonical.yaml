# Made by plan-audit, which replaces this file only while it is unedited: 30071b1dd187
format: 1
description: The tasks of toy that pass the gates of simulated-agent (simulated).
select:
  suite: suite.yaml
  tasks: [t0, t1]
  sha256: 8f0cff4ea1e3d16d9b07c34dd2ef45dcbfa2a514735019a7babd096b8e99cadb
dropped: {}
