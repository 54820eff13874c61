"""The contract between the engine and the code for one kind of cloud object."""
