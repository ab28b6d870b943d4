"""The error that users are meant to see."""


class InputError(Exception):
    """Unusable input. The message names the file, the cause and the cure; the exit status is 2."""


class LaterReleaseError(InputError):
    """Something stored has a format that only a later release can read."""
