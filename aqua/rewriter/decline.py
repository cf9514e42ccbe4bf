"""How any step says that a query must run exactly."""


class Decline(Exception):  # noqa: N818 - an outcome, not an error
    """The query cannot be estimated. The message is the reason that the user is given."""


class Postponed(Decline):
    """As Decline, but the same query may be estimated later with nothing changed."""


def unsupported(what: str) -> Decline:
    return Decline(f"{what} cannot be estimated")
