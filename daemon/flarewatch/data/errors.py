"""The error that users are meant to see."""


class InputError(Exception):
    """Unusable input. The message names the file, the cause and the cure; the exit status is 2."""
