"""Runs side by side, paired on their shared tasks."""
