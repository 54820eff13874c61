"""How Cinder's API is reached, and how it words its errors."""

from stoker.cloud.service import Service, named_fault

CINDER = Service("Cinder", "block-storage", "/v3", named_fault, "volume", "3.44")
