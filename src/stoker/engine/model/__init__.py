"""The engine's data: desired resources, the ledger, outcomes and previews."""
