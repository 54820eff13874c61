"""What Nova's small objects share."""

from stoker.drivers.collection import RestDriver
from stoker.services.nova.dialect import NOVA


class ImmediateDriver(RestDriver):
    """For a Nova object whose writes have taken effect when they are answered."""

    service = NOVA
    synchronous = True
