"""Host leases, as Blazar has them: hosts, bookings, and the controller that moves the hosts."""
