"""The exceptions of PEP 249. A warehouse's error keeps its message and its place in this tree."""


class Warning(Exception):  # noqa: N818 - PEP 249 fixes the name
    """Something worth knowing that did not stop the statement."""


class Error(Exception):
    """The base of every error that Aqua raises."""


class InterfaceError(Error):
    """The client was misused, such as after it was closed."""


class DatabaseError(Error):
    """The statement failed."""


class DataError(DatabaseError):
    """A value was at fault, such as one that cannot be cast."""


class OperationalError(DatabaseError):
    """The warehouse or server could not be reached, or could not do the work."""


class IntegrityError(DatabaseError):
    """A constraint was violated."""


class InternalError(DatabaseError):
    """The warehouse failed in a way that it should not."""


class ProgrammingError(DatabaseError):
    """The statement or a setting is wrong."""


class NotSupportedError(DatabaseError):
    """The request is understood, and not offered here."""


class ReadOnlyError(ProgrammingError):
    """A read-only connection or server was asked to change something."""


class DisconnectedError(OperationalError):
    """The connection to the warehouse was lost. The next statement makes a new one."""

    @classmethod
    def after(cls, place: str, cause: object) -> "DisconnectedError":
        return cls(
            f"the connection to {place} was lost, and with it any open transaction and whatever "
            f"was SET; the next statement connects again ({str(cause).splitlines()[0]})"
        )


_KINDS: list[type[Error]] = [Error, DatabaseError, *DatabaseError.__subclasses__()]
_KINDS += ReadOnlyError, DisconnectedError
BY_NAME = {kind.__name__: kind for kind in _KINDS}


def kind_of(error: Exception) -> type[Error]:
    """For the exception of another PEP 249 driver."""
    return next(filter(None, (BY_NAME.get(base.__name__) for base in type(error).__mro__)))
