"""The binding study: does a plan, seeded as the agent's own, decide which write succeeds?"""
