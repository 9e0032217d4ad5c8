"""A throwaway OpenSSH server with one account, and an authority that signs its host key and users' keys.

The account exists only for this server (through nss_wrapper), so the machine needs no change and no real home is used.
"""

import contextlib
import os
import pwd
import subprocess
import tempfile
from pathlib import Path

from tests.lab.install import relocate
from tests.lab.servers import LOOPBACK, accepts_connections, free_port, serve

USER = "berm"


class SshServer:
    def __init__(self, lab, folder):
        self.host, self.port, self.user = LOOPBACK, free_port(), USER
        self.password = os.urandom(12).hex()
        self.folder = folder
        self.home = folder / "home"
        self._lab = lab

    def key(self, name):
        """The text of `user`, `certified`, `stranger`, `host` or `authority`, or of its `.pub` or `-cert.pub`."""
        return (self.folder / name).read_text()

    @property
    def login(self):
        """The arguments of a `connection` block that gets in."""
        return {"host": self.host, "port": self.port, "user": self.user, "private_key": self.key("user")}

    def tool(self, name, *arguments, env=None):
        environment = self._lab.bare_environment() | (env or {})
        command = [self._lab.prefix("openssh") / "bin" / name, *arguments]
        subprocess.run(command, cwd=self.folder, env=environment, check=True, capture_output=True)


@contextlib.contextmanager
def run_sshd(lab):
    with tempfile.TemporaryDirectory(prefix="berm-sshd-") as temporary:
        folder = Path(temporary)
        server = SshServer(lab, folder)
        server.home.mkdir()
        for name in ("user", "certified", "stranger", "host", "authority"):
            server.tool("ssh-keygen", "-t", "ed25519", "-N", "", "-C", name, "-f", name)
        server.tool("ssh-keygen", "-s", "authority", "-I", "user", "-n", USER, "certified.pub")
        server.tool("ssh-keygen", "-s", "authority", "-I", "host", "-h", "-n", LOOPBACK, "host.pub")
        prefix, uid, gid, options = lab.prefix("openssh"), os.getuid(), os.getgid(), {}
        if uid == 0:
            # As root, sshd wants a system account and a folder in /var.
            uid, gid = pwd.getpwnam("nobody")[2:4]
            for path in (folder, server.home, folder / "host"):
                os.chown(path, uid, gid)
            prefix = relocate(prefix, folder / "programs")
            options = {"user": uid, "group": gid, "extra_groups": []}
        hashing = [prefix / "bin/openssl", "passwd", "-5", "-stdin"]
        hashed = subprocess.check_output(hashing, input=server.password, text=True).strip()
        (folder / "passwd").write_text(f"{USER}:{hashed}:{uid}:{gid}::{server.home}:/bin/sh\n")
        (folder / "group").write_text(f"{USER}:x:{gid}:\n")
        (folder / "config").write_text(_configuration(server, prefix))
        accounts = {
            "LD_PRELOAD": str(prefix / "lib/libnss_wrapper.so"),
            "NSS_WRAPPER_PASSWD": str(folder / "passwd"),
            "NSS_WRAPPER_GROUP": str(folder / "group"),
        }
        with serve(
            [prefix / "bin/sshd", "-D", "-e", "-f", folder / "config"],
            env=lab.bare_environment() | accounts,
            log=lab.scratch / "sshd.log",
            ready=lambda: accepts_connections(server.port),
            **options,
        ):
            yield server


def _configuration(server, prefix):
    return f"""
        ListenAddress {LOOPBACK}:{server.port}
        HostKey {server.folder}/host
        HostCertificate {server.folder}/host-cert.pub
        AuthorizedKeysFile {server.folder}/user.pub
        TrustedUserCAKeys {server.folder}/authority.pub
        PermitOpen {LOOPBACK}:{server.port}
        PerSourcePenalties no
        StrictModes no
        PidFile none
        SetEnv PATH={prefix}/bin:/usr/bin:/bin
    """
