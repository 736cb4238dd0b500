"""Users' files as text."""


def decode(data: bytes) -> str:
    """Decode a file as editors and Windows shells save it."""
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
