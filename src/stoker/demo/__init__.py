"""The simulated cloud, wired to the engine, and the story that `stoker demo` tells in it."""
