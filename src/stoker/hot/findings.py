"""What is wrong with a template, and where. Checking goes on, so that all of it is told at once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from stoker.base.errors import BadInput
from stoker.base.masking import Secrets
from stoker.schema.limits import Excess

MOST_SHOWN = 100  # The checking ends at the next error.


@dataclass(frozen=True, slots=True, order=True)
class Place:
    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class TemplateError(BadInput):
    def __init__(self, place: Place, message: str) -> None:
        super().__init__(place, message)
        self.place = place
        self.message = message
        self.subject = ""  # The resource or output that it is about.
        self.through: Sequence[Place] = ()  # Where each template around it was used.

    def __str__(self) -> str:
        trail = f" (through {' > '.join(map(str, self.through))})" if self.through else ""
        return ": ".join(filter(None, (str(self.place), self.subject, self.message))) + trail

    def about(self, subject: str, through: Sequence[Place]) -> "TemplateError":
        """The innermost knows best."""
        if not (self.subject or self.through):
            self.subject, self.through = subject, through
        return self


class Malformed(TemplateError):
    """A call that is wrong whatever its values are. Heat refuses one even in an output."""


class TooMuch(TemplateError):
    """A limit was passed. Going on would only pass it again, so this ends the checking."""


@contextmanager
def within_limits(place: Place, what: str) -> Iterator[None]:
    try:
        yield
    except Excess as excess:
        raise TooMuch(place, f"{what} {excess}") from None


class Invalid(BadInput):
    def __init__(
        self, errors: Sequence[TemplateError], warnings: Sequence[TemplateError] = ()
    ) -> None:
        lines = [str(error) for error in errors[:MOST_SHOWN]]
        count = f"more than {MOST_SHOWN}" if len(errors) > MOST_SHOWN else len(errors)
        heading = [f"{count} things are wrong:"] * (len(errors) > 1)
        super().__init__("\n".join(heading + lines))
        self.errors = errors
        self.warnings = warnings


class Findings:
    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        # By place and message, so that the members of a group do not each say the same.
        self._errors: dict[tuple[Place, str], TemplateError] = {}
        self._warnings: dict[tuple[Place, str], TemplateError] = {}

    @property
    def has_errors(self) -> bool:
        return bool(self._errors)

    @property
    def warnings(self) -> list[TemplateError]:
        return self._told(self._warnings)

    def error(self, error: TemplateError) -> None:
        self._errors.setdefault((error.place, error.message), error)
        if isinstance(error, TooMuch) or len(self._errors) > MOST_SHOWN:
            self.check()

    def warn(self, warning: TemplateError) -> None:
        if isinstance(warning, TooMuch):
            self.error(warning)
        self._warnings.setdefault((warning.place, warning.message), warning)

    def include(self, others: "Findings", through: Sequence[Place]) -> None:
        for warning in others._warnings.values():
            self.warn(warning.about("", through))
        for error in others._errors.values():
            self.error(error.about("", [place for place in through if place != error.place]))

    @contextmanager
    def noting(self, subject: str = "", through: Sequence[Place] = ()) -> Iterator[None]:
        try:
            yield
        except TemplateError as error:
            self.error(error.about(subject, through))
        except Invalid as invalid:
            if len(invalid.errors) > MOST_SHOWN:
                raise
            for each in invalid.errors:
                self.error(each)

    def check(self) -> None:
        """Raise the errors that have been noted since the last check."""
        errors, self._errors = self._told(self._errors), {}
        if errors:
            raise Invalid(errors, self.warnings)

    def _told(self, found: dict[tuple[Place, str], TemplateError]) -> list[TemplateError]:
        for each in found.values():
            each.message = self.secrets.mask(each.message)
        return sorted(found.values(), key=lambda each: (len(each.through), each.place))
