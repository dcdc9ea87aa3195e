list_buckets: read
inspect_use: checkpoint
batch_delete: irreversible
