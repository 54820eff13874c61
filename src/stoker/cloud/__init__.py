"""HTTP to an OpenStack cloud: log-in, bounded requests, and what each error means."""
