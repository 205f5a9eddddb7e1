"""Errors a user can act on. The command line prints these as one message, with no traceback."""


class QgtError(Exception):
    """Base class. The message names the cause and the way out."""


class InputError(QgtError, ValueError):
    """A file, an argument or an option is wrong."""


class PluginError(QgtError):
    """A plugin is missing, broken or installed twice."""


class CapabilityError(QgtError):
    """The backend cannot do what the job needs."""


class TooLargeError(QgtError):
    """The job was refused, before allocating, because it exceeds memory or a stated limit."""


class QgtWarning(UserWarning):
    """Something was merged, dropped or approximated under a documented rule."""
