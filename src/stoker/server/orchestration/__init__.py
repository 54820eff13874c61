"""Heat's API."""

from stoker.server import errors
from stoker.server.orchestration import catalogue, events, resources, snapshots, software, stacks
from stoker.server.orchestration import changes as changes
from stoker.server.routes import Api, joined

API = Api(
    "orchestration",
    joined(
        catalogue.discovery,
        catalogue.routes,
        software.routes,
        changes.routes,
        stacks.routes,
        resources.routes,
        events.routes,
        snapshots.routes,
    ),
    errors.as_heat,
    # An ARN ends in its stack's name and id, so clients put it in their place.
    optional=r"(?i)(?<=/stacks/)arn(:|%3A)[^/]+/(?=[^/]+/[^/]+)",
)
