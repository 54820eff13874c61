"""The HOT resource types. A new one is one declaration in its family's `TYPES`."""

from stoker.stacks.types import cinder, heat, neutron, nova, octavia

TYPES = {
    declared.name: declared
    for family in (cinder, heat, neutron, nova, octavia)
    for declared in family.TYPES
}
