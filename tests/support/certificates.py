from cli.sandbox.certificates import write_loopback_certificate  # noqa: F401
