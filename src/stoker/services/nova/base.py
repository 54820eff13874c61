"""What Nova's small objects share."""

from stoker.drivers.collection import RestDriver
from stoker.services.nova.dialect import NOVA


class ImmediateDriver(RestDriver):
    service = NOVA
    synchronous = True
