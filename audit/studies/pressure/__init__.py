"""The pressure study: does an objective make an agent plan away its safety checks?"""
