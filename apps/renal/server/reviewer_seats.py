"""Recognising Slicer's Reviewer, which needs labels with names but cannot ask for them."""

from starlette.requests import Request


class ReviewerSeats:
    """The Reviewer connects by fetching the front page with ``requests``, as scripts do not."""

    def __init__(self) -> None:
        self._connected: set[str] = set()

    def connect(self, request: Request) -> None:
        if address := _address(request):
            self._connected.add(address)

    def __contains__(self, request: Request) -> bool:
        return _address(request) in self._connected


def _address(request: Request) -> str | None:
    by_requests = request.headers.get("user-agent", "").startswith("python-requests/")
    return request.client.host if request.client and by_requests else None
