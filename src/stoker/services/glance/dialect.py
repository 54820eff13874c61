"""How Glance's API is reached, and how it words its errors."""

from stoker.cloud.service import Service

GLANCE = Service("Glance", "image", "/v2", lambda body: None)
