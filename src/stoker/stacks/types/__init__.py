"""The HOT resource types. A new one is one declaration in its family's `TYPES`."""

from stoker.stacks.schema import ResourceType
from stoker.stacks.types import (
    blazar,
    cinder,
    heat,
    neutron,
    nova,
    octavia,
    senlin,
    server,
    signalled,
    software,
)

TYPES: dict[str, ResourceType] = {
    name: declared
    for family in (
        blazar,
        cinder,
        heat,
        neutron,
        nova,
        octavia,
        senlin,
        server,
        signalled,
        software,
    )
    for declared in family.TYPES
    for name in (declared.name, *declared.aliases)
}
