"""How Nova's API differs from the others."""

from stoker.services.nova_family import NovaFamily


class NovaDialect(NovaFamily):
    name, catalog_type, version_path = "Nova", "compute", "/v2.1"
    microversion_name, microversion = "compute", "2.60"
    marker_field = "tags"


NOVA = NovaDialect()
