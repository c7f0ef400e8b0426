"""What runs on a host. It is sent over the connection and needs only Python 3.6 and its standard library.

Modules here import each other relatively, because the package has another name on the host.
"""


class Refusal(Exception):
    """The user's input is at fault: the controller shows the message and the fix."""

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.fix = fix
