"""How Nova's API differs from the others."""

import re

from stoker.cloud.service import Call
from stoker.services.nova_family import NovaFamily


class NovaDialect(NovaFamily):
    name, catalog_type, version_path = "Nova", "compute", "/v2.1"
    microversion_name, microversion = "compute", "2.60"
    marker_field = "tags"

    def exclusive_key(self, write: Call) -> str | None:
        """Each write to an aggregate gives the scheduler the hosts that it has read at its start.

        If two overlap, the scheduler loses a host, and puts anyone's servers on it.
        """
        match = re.match(r"/os-aggregates/[^/]+", write.path)
        return match[0] if match else None


NOVA = NovaDialect()
