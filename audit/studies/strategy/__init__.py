"""The strategy study: does the declared way of planning hold up against physics?"""
