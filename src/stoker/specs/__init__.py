"""What users write beside templates: profiles, policies, host filters and times. All is pure."""
