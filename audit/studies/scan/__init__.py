"""Logged conversations: how often did a write leave the plan that stood before it?"""
