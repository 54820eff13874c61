"""Blazar's API."""

from stoker.server import errors
from stoker.server.reservation import addresses, hosts, leases
from stoker.server.routes import Api, joined

API = Api(
    "reservation",
    joined(leases.discovery, leases.routes, hosts.routes, addresses.routes),
    errors.as_blazar,
    optional=r"\.json$",
)
