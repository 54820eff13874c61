"""A simulated OpenStack behind the same HTTP as a real one. It imports nothing else of Stoker's.

It follows the real services: where the two differ, this one is wrong.
"""
