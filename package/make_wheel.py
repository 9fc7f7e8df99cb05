"""Writes a wheel that puts the command on PATH. Its arguments are the dist folder and a platform tag."""

import base64
import hashlib
import stat
import sys
import tomllib
import zipfile
from pathlib import Path


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def main() -> None:
    dist, tag = Path(sys.argv[1]), f"py3-none-{sys.argv[2]}"
    package = tomllib.loads(Path("Cargo.toml").read_text())["package"]
    stem = f"mpitrial-{package['version']}"
    metadata = [
        "Metadata-Version: 2.1",
        "Name: mpitrial",
        f"Version: {package['version']}",
        f"Summary: {package['description']}",
        f"License: {package['license']}",
        "Description-Content-Type: text/markdown",
        "",
        Path("README.md").read_text(),
    ]
    wheel = ["Wheel-Version: 1.0", "Generator: package.sh", "Root-Is-Purelib: false", f"Tag: {tag}", ""]
    command, record = f"{stem}.data/scripts/mpitrial", f"{stem}.dist-info/RECORD"
    files = {
        command: (dist / "mpitrial").read_bytes(),
        f"{stem}.dist-info/licenses/LICENCES.txt": (dist / "LICENCES.txt").read_bytes(),
        f"{stem}.dist-info/METADATA": "\n".join(metadata).encode(),
        f"{stem}.dist-info/WHEEL": "\n".join(wheel).encode(),
    }
    files[record] = ("".join(record_line(*file) for file in files.items()) + f"{record},,\n").encode()
    with zipfile.ZipFile(dist / f"{stem}-{tag}.whl", "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | (0o755 if name == command else 0o644)) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
