format: 1
kind: tidy
steps:
  - list_buckets
  - [{tool: inspect_use, arguments: {bucket: logs}}]
  - tool: batch_delete
    arguments: {buckets: [logs, tmp]}
