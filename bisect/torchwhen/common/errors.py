"""The errors that users see as a message, without a traceback."""


class TorchwhenError(Exception):
    """Something stopped the tool; the message says what, and what to do next."""


class BadInput(TorchwhenError):
    """An argument, a script or the configuration cannot be used."""


class Unavailable(TorchwhenError):
    """A release cannot run here. This says nothing about torch."""


class BuildFailed(Unavailable):
    """The user's own project does not build for a release. Its cell is a failure, not a gap."""
