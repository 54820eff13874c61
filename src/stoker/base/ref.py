"""The identity of a cloud object."""

from typing import NamedTuple

# For a reference whose kind is not known. Only an id that a service has generated is safe here.
ANY_KIND = ""


class Ref(NamedTuple):
    """An id alone is not enough: a key pair and a flavor can both be called `web`."""

    region: str
    kind: str
    id: str
    scope: str = ""  # The user or parent within which the id is unique, if it is not everywhere.

    @property
    def unscoped(self) -> "Ref":
        return self._replace(scope="") if self.scope else self
