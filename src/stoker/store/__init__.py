"""The ledger's home: SQL, migrations and locks. No transaction spans a cloud call."""
