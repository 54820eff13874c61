"""How Cinder's API differs from the others."""

from stoker.cloud.errors import Refused
from stoker.services.nova_family import NovaFamily


class CinderDialect(NovaFamily):
    name, catalog_type, version_path = "Cinder", "block-storage", "/v3"
    microversion_name, microversion = "volume", "3.44"
    marker_field = "metadata"
    project_fields = (
        "project_id",
        "os-vol-tenant-attr:tenant_id",
        "os-extended-snapshot-attributes:project_id",
        "os-backup-project-attr:project_id",
    )

    def is_over_quota(self, refusal: Refused) -> bool:
        return refusal.status == 413 or super().is_over_quota(refusal)


CINDER = CinderDialect()
