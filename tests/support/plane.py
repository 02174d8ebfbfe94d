from cli.sandbox.plane import Plane, PlaneError, kubeconfig_text, running_plane  # noqa: F401
