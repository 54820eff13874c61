"""Blazar's API."""

from stoker.api import errors
from stoker.api.reservation import hosts, leases
from stoker.api.routes import Api, joined

API = Api(
    "reservation",
    joined(leases.discovery, leases.routes, hosts.routes),
    errors.as_blazar,
    suffix=".json",
)
