"""Senlin's API."""

from stoker.api import errors
from stoker.api.clustering import (
    actions,
    catalogue,
    clusters,
    history,
    nodes,
    receivers,
    specs,
    versions,
)
from stoker.api.routes import Api, joined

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
