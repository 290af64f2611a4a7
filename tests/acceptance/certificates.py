"""Throwaway certificate authorities, made with the openssl command."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

EC = ("-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")
RSA = ("-algorithm", "RSA")


def openssl(*arguments: object) -> str:
    command = ["openssl", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path

    def key_as(self, name: str, *options: str) -> str:
        """The same key in another encoding; the options are those of `openssl pkey`."""
        file = self.key.with_suffix(f".{name}")
        openssl("pkey", "-in", self.key, "-out", file, *options)
        return str(file)

    def combined(self) -> str:
        file = self.key.with_suffix(".pem")
        file.write_text(self.key.read_text() + self.certificate.read_text())
        return str(file)

    def settings(self, section: str) -> dict[str, str]:
        return {
            f"{section}__CERT_FILE": str(self.certificate),
            f"{section}__KEY_FILE": str(self.key),
        }


class Authority:
    def __init__(self, directory: Path, name: str) -> None:
        self._directory = directory / name
        self._directory.mkdir()
        self._root = self._create(name, EC)
        self.file = str(self._root.certificate)

    def issue(
        self, name: str, host: str = "IP:127.0.0.1", kind: tuple[str, ...] = EC
    ) -> Identity:
        signer = ("-CA", self._root.certificate, "-CAkey", self._root.key)
        leaf = ("-addext", "basicConstraints=CA:FALSE")
        names = ("-addext", f"subjectAltName={host}")
        return self._create(name, kind, *signer, *leaf, *names)

    def _create(self, name: str, kind: tuple[str, ...], *options: object) -> Identity:
        made = Identity(
            self._directory / f"{name}.crt", self._directory / f"{name}.key"
        )
        openssl("genpkey", *kind, "-out", made.key)
        request = ("req", "-x509", "-days", 2, "-subj", f"/CN={name}", "-key", made.key)
        openssl(*request, "-out", made.certificate, *options)
        return made
