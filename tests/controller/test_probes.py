import socket

import pytest

from controller.probes import serve_probes
from crds.configuration import load_configuration
from crds.errors import InvalidInput


def address_in(folder, given):
    (file := folder / "config.yaml").write_text(f"health: {{healthProbeBindAddress: '{given}'}}")
    return load_configuration(file)[0].health.address


@pytest.mark.parametrize(
    ("given", "address"),
    [
        (":8081", ("", 8081)),
        ("127.0.0.1:80", ("127.0.0.1", 80)),
        ("[::1]:80", ("::1", 80)),
        ("0", None),
        ("", None),
    ],
)
def test_the_address_is_written_as_for_kueue(tmp_path, given, address):
    assert address_in(tmp_path, given) == address


@pytest.mark.parametrize("given", ["8081", ":http", ":65536", ":-1", "localhost"])
def test_anything_else_is_refused_with_the_field_and_the_fix(tmp_path, given):
    with pytest.raises(InvalidInput, match=r"health\.healthProbeBindAddress.*HOST:PORT"):
        address_in(tmp_path, given)


async def test_a_port_that_is_taken_names_the_setting():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(OSError, match="healthProbeBindAddress"),
    ):
        await serve_probes(None, *taken.getsockname())
