"""A throwaway certificate authority, for servers and clients on loopback."""

import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.lab.servers import LOOPBACK


class Authority:
    def __init__(self, folder):
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
        self.file = self._sign("authority", self._key, x509.BasicConstraints(True, None), signs_certificates)

    def issue(self, name):
        """The files of a certificate for `name` and the loopback address, and of its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        key_file = self._folder / f"{name}.key"
        formats = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        key_file.write_bytes(key.private_bytes(*formats))
        names = x509.SubjectAlternativeName([x509.DNSName(name), x509.IPAddress(ipaddress.ip_address(LOOPBACK))])
        return self._sign(name, key, names), key_file

    def server_context(self, wants_client_certificate=False):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.file)
        context.load_cert_chain(*self.issue("localhost"))
        context.verify_mode = ssl.CERT_REQUIRED if wants_client_certificate else ssl.CERT_NONE
        return context

    def _sign(self, name, key, *extensions):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={common}") for common in ("authority", name))
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        # From 3.13, Python refuses certificates that lack these identifiers, or an authority's critical constraints.
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        for extension in (*extensions, own, x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        certificate = builder.sign(self._key, hashes.SHA256())
        path = self._folder / f"{name}.crt"
        path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
        return path
