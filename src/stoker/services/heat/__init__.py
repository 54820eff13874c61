"""Heat: the `OS::Heat::` types, and the stacks of a real Heat."""
