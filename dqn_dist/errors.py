"""The errors whose messages are written for users."""


class DqnError(Exception):
    """An expected failure. Its message stands alone, with no traceback."""


class InputError(DqnError):
    """What was asked for cannot be done. The message names the cause and the fix."""


class RunError(DqnError):
    """A run that had started could not go on."""
