"""Senlin's API."""

from stoker.server import errors
from stoker.server.clustering import (
    actions,
    catalogue,
    clusters,
    history,
    nodes,
    receivers,
    specs,
    versions,
)
from stoker.server.routes import Api, joined

API = Api(
    "clustering",
    joined(
        *(
            m.routes
            for m in (versions, catalogue, specs, clusters, actions, nodes, receivers, history)
        )
    ),
    errors.as_senlin,
    versions.negotiate,
)
