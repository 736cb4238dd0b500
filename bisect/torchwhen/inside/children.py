"""Watch the Python processes that a script starts."""


def install() -> None:
    pass
