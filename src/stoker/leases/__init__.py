"""Host leases, as Blazar has them: hosts, bookings, and the site that carries those out."""
