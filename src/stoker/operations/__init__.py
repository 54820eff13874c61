"""Everything that a user can ask for. Commands and the REST APIs call only this."""
