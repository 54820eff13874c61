"""The simulated cloud, wired to the engine, for `stoker demo` and `stoker stack rehearse`."""
