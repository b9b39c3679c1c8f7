"""What the vendors share: the form of a reply, the credentials and the errors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, timedelta
from http import HTTPStatus
from typing import ClassVar, NamedTuple

from floorwise.core.errors import CheckFailed, InputError
from floorwise.nightly.pull.settings import PullSettings

#: The labels whose values are ids. A file has the name for display beside each.
NAMED_LABELS = ("ad_unit", "app")
_QUOTED_CHARACTERS = 400  # of a vendor's message


class Span(NamedTuple):
    """The days from ``first`` to ``last``, with both included."""

    first: date
    last: date

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"

    @property
    def days(self) -> list[date]:
        """Each of its days, in order. There are none if it ends before it begins."""
        return [self.first + timedelta(offset) for offset in range((self.last - self.first).days + 1)]


class Account(NamedTuple):
    """The zone of an account's days, and the currency of its revenue."""

    time_zone: str
    currency: str


class Row(NamedTuple):
    """One cell's totals on one day. ``names`` are by label, and a total is None if the vendor gave no value."""

    day: date
    labels: dict[str, str]
    names: dict[str, str]
    requests: int | None
    impressions: int | None
    revenue_micros: int | None


@dataclass(frozen=True)
class Reply:
    """What a vendor says of a span of days.

    Attributes
    ----------
    is_cut : bool
        Whether it reached the limit on rows, so that some may be missing.
    is_delayed : bool
        Whether the vendor says that its figures are behind.
    warnings : list of str
        The vendor's other warnings.
    """

    rows: list[Row]
    is_cut: bool = False
    is_delayed: bool = False
    warnings: list[str] = field(default_factory=list)


class Vendor(ABC):
    """One account at one vendor, reached with Google's Application Default Credentials."""

    name: ClassVar[str]
    #: The OAuth scope that its reports need.
    scope: ClassVar[str]

    def __init__(self, settings: PullSettings) -> None:
        import google.auth
        from google.auth.exceptions import GoogleAuthError

        self.settings = settings
        try:
            self.credentials, _ = google.auth.default(scopes=[self.scope])
        except (GoogleAuthError, OSError, ValueError):  # its message may quote a file of secrets
            raise InputError(
                "bad-source",
                f"There are no usable credentials for {self.name}. Set GOOGLE_APPLICATION_CREDENTIALS to a file of "
                f"them, or sign in with 'gcloud auth application-default login' and the scope {self.scope}",
            ) from None

    @abstractmethod
    def fetch_account(self) -> Account:
        """Return the account's zone and currency."""

    @abstractmethod
    def fetch_days(self, span: Span, currency: str) -> Reply:
        """Return the report for these days of the account's own zone."""

    @abstractmethod
    def close(self) -> None:
        """Close the client's connections."""

    @contextmanager
    def explaining_shared_errors(self) -> Iterator[None]:
        """Turn the errors that either client may raise into messages."""
        from google.auth.exceptions import GoogleAuthError, TransportError

        try:
            yield
        except InputError:
            raise
        except (TransportError, OSError):
            raise self.unreachable() from None
        except GoogleAuthError as error:
            if error.retryable:
                raise self.unavailable("could not check the credentials") from None
            raise self.refusal(HTTPStatus.UNAUTHORIZED, "they could not be renewed") from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise self.unreadable() from None

    def refusal(self, status: int | None, message: str) -> InputError:
        """Return the error for a reply with this HTTP status, once the client has given up trying."""
        said = f"({self.quote(message)})"
        account = self.settings.account
        match status:
            case HTTPStatus.UNAUTHORIZED:
                text = f"did not accept the credentials {said}. Sign in again, or make a new key."
            case HTTPStatus.FORBIDDEN | HTTPStatus.NOT_FOUND:
                text = (
                    f"denied access to {account} {said}. Check [pull] account, that the API is enabled in your Google "
                    f"Cloud project, and that the credentials may run its reports and have the scope {self.scope}"
                )
            case HTTPStatus.BAD_REQUEST:
                text = f"refused the report {said}. Check [pull] account, labels and filters."
            case HTTPStatus.TOO_MANY_REQUESTS:
                return self.unavailable(f"says that the quota is used up {said}")
            case _:
                return self.unavailable(f"failed {said}")
        return InputError("bad-source", f"{self.name} {text}")

    def unavailable(self, cause: str) -> CheckFailed:
        """Return the error for a failure that may pass by itself."""
        return CheckFailed("source-unavailable", f"{self.name} {cause}. No file was changed. Run the job again later.")

    def unreachable(self) -> CheckFailed:
        """Return the error for a connection that failed."""
        return self.unavailable("could not be reached over the network")

    def unreadable(self) -> CheckFailed:
        """Return the error for a reply that breaks the vendor's specification."""
        return self.unavailable("sent a reply that is incomplete or cannot be read")

    def quote(self, message: str) -> str:
        """Return a vendor's words on one short line, without the access token."""
        if self.credentials.token:
            message = message.replace(self.credentials.token, "***")
        return " ".join(message.split())[:_QUOTED_CHARACTERS].rstrip(".")


def as_google_date(day: date) -> dict[str, int]:
    """Return a day as both APIs take it."""
    return {"year": day.year, "month": day.month, "day": day.day}
