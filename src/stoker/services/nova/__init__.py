"""Nova: servers, volume attachments, key pairs, server groups, flavors and aggregates."""
