"""Conversations that other programs logged."""
