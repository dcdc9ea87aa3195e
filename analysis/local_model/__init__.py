"""Small real models behind third-party servers, for checking the audit without a GPU or a key."""
