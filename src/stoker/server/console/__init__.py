"""The web console. It is a front end on the operations, and holds no rules of its own."""
