"""How a sandbox fails. The messages are fit for the user."""


class PlaneError(Exception):
    """The control plane could not be installed or started, a part of it ended, or kubectl failed."""


class UnsupportedPlatform(PlaneError):
    """conda-forge has no control plane for this platform."""
