"""The `muster sandbox` command. It imports the rest when it runs, so that help is quick."""


def sandbox() -> None:
    """Try Muster on a real local control plane with make-believe GPU and TPU nodes.

    It runs until Ctrl+C, and keeps nothing but the programs that it installs the first time.
    """
    from cli.sandbox.foreground import run_until_stopped

    run_until_stopped()
