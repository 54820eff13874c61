"""The kinds that let a stack hold owners of other sorts."""

from stoker.clusters.wired import Binding, Member, WholeCluster
from stoker.engine.children import Child
from stoker.leases.wired import BookedLease, EnrolledHost

WIRINGS: tuple[type[Child], ...] = (WholeCluster, Binding, Member, BookedLease, EnrolledHost)
