"""How Nova's API is reached, and how it words its errors."""

from stoker.cloud.service import Service, named_fault

NOVA = Service("Nova", "compute", "/v2.1", named_fault, "compute", "2.60")
