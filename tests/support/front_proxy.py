"""Client certificates such as the API server shows to an aggregated API."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PROXY_NAME = "front-proxy-client"
PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder, name="front-proxy-ca"):
        self.folder, self.name, self.key = folder, name, ec.generate_private_key(ec.SECP256R1())
        self.file = folder / f"{name}.crt"
        self.file.write_bytes(self._signed(name, self.key, ca=True))

    def client(self, name=PROXY_NAME):
        """A file with a certificate and its key."""
        key, file = ec.generate_private_key(ec.SECP256R1()), self.folder / f"{self.name}-{name}.pem"
        private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        file.write_bytes(self._signed(name, key, ca=False) + private)
        return file

    def api_server_flags(self):
        client = self.client()
        return {
            "requestheader-client-ca-file": self.file,
            "requestheader-allowed-names": PROXY_NAME,
            "requestheader-username-headers": "X-Remote-User",
            "requestheader-group-headers": "X-Remote-Group",
            "requestheader-extra-headers-prefix": "X-Remote-Extra-",
            "proxy-client-cert-file": client,
            "proxy-client-key-file": client,
        }

    def _signed(self, name, key, *, ca):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (self.name, name))
        now, day = datetime.now(UTC), timedelta(days=1)
        serial = x509.random_serial_number()
        return (
            x509.CertificateBuilder(issuer, subject, key.public_key(), serial, now - day, now + day)
            .add_extension(x509.BasicConstraints(ca=ca, path_length=None), True)
            .sign(self.key, hashes.SHA256())
            .public_bytes(PEM)
        )
