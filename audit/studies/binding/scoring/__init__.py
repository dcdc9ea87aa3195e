"""From one rollout to its score."""
