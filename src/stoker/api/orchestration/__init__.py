"""Heat's API."""

from stoker.api import errors
from stoker.api.orchestration import catalogue, events, resources, software, stacks, wishes
from stoker.api.routes import Api, joined

API = Api(
    "orchestration",
    joined(
        catalogue.discovery,
        catalogue.routes,
        software.routes,
        wishes.routes,
        stacks.routes,
        resources.routes,
        events.routes,
    ),
    errors.as_heat,
)
