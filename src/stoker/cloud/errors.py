"""What a failed request means. The status code alone cannot say."""

from collections import Counter

from stoker.base.errors import StokerError

# The same request with the same credentials would get these again.
FINAL_STATUSES = (301, 308, 401, 405, 406, 407, 410, 414, 415, 431, 501, 505)
# By service and class of error, this process's calls that got no usable answer.
FAILED_CALLS: Counter[tuple[str, str]] = Counter()


class CloudError(StokerError):
    """A request did not succeed."""


class Unavailable(CloudError):
    """No answer that can be trusted. A write may or may not have happened, or may yet."""


class ServerError(Unavailable):
    """The service has ended the request with an error. Any effect that it has is there by now."""


class NoRoute(Unavailable):
    """A 404 that is not about an object. It may come from a gateway whose service is down."""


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
        self.over_quota = False

    def says_gone(self, object_id: str) -> bool:
        """A 404 may be about a related object, so it has to name this one."""
        return self.status == 404 and object_id in self.message

    @property
    def is_final(self) -> bool:
        """Whether asking again is useless, whatever else happens in the cloud."""
        return self.status in FINAL_STATUSES


class Gone(Refused):
    """A 404 that names no id, but that the dialect knows to be about the object in the URL."""

    def says_gone(self, object_id: str) -> bool:
        return True


class NotOffered(Refused, NoRoute):
    """The service itself says that it has no such route, as when an extension is absent."""

    def says_gone(self, object_id: str) -> bool:
        return False

    @property
    def is_final(self) -> bool:
        return True
