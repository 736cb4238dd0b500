"""The one HTTP client, and when a request is worth repeating."""

import functools
import ssl
from collections.abc import Generator

import httpx

from torchwhen.common import interrupt
from torchwhen.common.text import without_credentials

TRIES = 4
_LONGEST_WAIT_SECONDS = 30


@functools.cache
def client() -> httpx.Client:
    context = httpx.create_ssl_context()
    context.load_default_certs(ssl.Purpose.SERVER_AUTH)  # company mirrors use the system's store
    return httpx.Client(
        verify=context,
        auth=_netrc(),
        follow_redirects=True,
        timeout=httpx.Timeout(30, connect=4),
        headers={"User-Agent": "torchwhen"},
    )


def get(url: str, headers: dict[str, str] | None = None) -> httpx.Response:
    """A whole reply. In any thread, Ctrl-C ends the wait for it."""

    def request() -> Generator[httpx.Response]:
        yield client().get(url, headers=headers)

    (reply,) = interrupt.stoppable(request())
    return reply


def _netrc() -> httpx.Auth | None:
    try:
        return httpx.NetRCAuth()
    except OSError:
        return None


def waited_to_retry(error: httpx.HTTPError, failures: int) -> bool:
    """Wait and return True if the error may pass; `failures` counts this one."""
    if failures >= TRIES:
        return False
    wait = 0.25 * 2**failures
    if isinstance(error, httpx.HTTPStatusError):
        status = error.response.status_code
        if status < 500 and status not in (408, 416, 429):
            return False
        asked = error.response.headers.get("Retry-After", "")
        wait = min(int(asked), _LONGEST_WAIT_SECONDS) if asked.isdigit() else wait
    interrupt.sleep(wait)
    return True


def means_absent(error: httpx.HTTPError) -> bool:
    """PyTorch's index answers 403 for what it does not have."""
    return isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (403, 404)


def explain(error: Exception) -> str:
    """Why a request failed, without its address: this text ends up in published tables."""
    if isinstance(error, httpx.HTTPStatusError):
        return f"HTTP {error.response.status_code}"
    if isinstance(error, httpx.TimeoutException):
        return "timed out"
    if isinstance(error, httpx.ConnectError):
        return "its certificate is not trusted" if "CERTIFICATE" in str(error) else "no connection"
    return without_credentials(str(error)) or type(error).__name__
