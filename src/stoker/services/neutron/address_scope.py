"""Address scopes."""

from stoker.drivers.lookup import Lookup
from stoker.services.neutron.dialect import NEUTRON

LOOKUPS = [
    Lookup(
        ("neutron.address_scope",), "address scope", NEUTRON, "/address-scopes", "address_scopes"
    )
]
