"""The kinds that let a stack or a purge hold owners of other sorts."""

from stoker.clusters.drivers import Binding, ClusterNode, WholeCluster
from stoker.engine.children import ChildDriver
from stoker.leases.drivers import BookedLease, EnrolledHost
from stoker.purge.owners import PurgedLease, PurgedOwner

CHILD_DRIVERS: tuple[type[ChildDriver], ...] = (
    WholeCluster,
    Binding,
    ClusterNode,
    BookedLease,
    EnrolledHost,
    PurgedOwner,
    PurgedLease,
)
