"""What a failed request means. The status code alone cannot say."""

import re

from stoker.base.errors import StokerError


class CloudError(StokerError):
    """A request did not succeed."""


class Unavailable(CloudError):
    """No answer that can be trusted. A write may or may not have happened, or may yet."""


class ServerError(Unavailable):
    """The service has ended the request with an error. Any effect that it has is there by now."""


class NoRoute(Unavailable):
    """A 404 that is not about an object: a gateway's, or that of a feature that is not offered."""


class NotDelivered(Unavailable):
    """The request was certainly not carried out, so it is safe to send again."""


class Unreachable(NotDelivered):
    """No connection could be made."""


class NeedsCredentials(CloudError):
    """Keystone will not issue a token. This never means that an object is gone."""


class NoSuchService(CloudError):
    """The catalog has no such service in this region."""


class Refused(CloudError):
    """The service understood the request and did not carry it out."""

    def __init__(self, service: str, status: int, message: str, error_type: str = "") -> None:
        super().__init__(f"{service} answered {status}: {message}")
        self.status = status
        self.message = message
        self.error_type = error_type

    def says_gone(self, object_id: str) -> bool:
        """A 404 may be about a related object, so it has to name this one."""
        return self.status == 404 and object_id in self.message

    @property
    def over_quota(self) -> bool:
        # Neutron says so with 409, Nova and Octavia with 403, Cinder with 413.
        return self.status == 413 or bool(re.search("quota", self.message, re.IGNORECASE))
