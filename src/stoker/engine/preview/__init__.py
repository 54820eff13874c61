"""Predicts what a run would do, and finds drift. It writes nothing."""
