"""The languages of clusters and leases: profiles, policies, filters and times. It is pure."""
