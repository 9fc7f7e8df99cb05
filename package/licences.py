"""Prints the licences of all that dist/mpitrial carries. Its argument is the target that was built."""

import html
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

LICENCE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)", re.IGNORECASE)
DEBIAN = {
    "hwloc": "libhwloc-dev",
    "Open MPI (its header only)": "libopenmpi-dev",
    "MPICH (its header only)": "libmpich-dev",
}


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def crates(target: str) -> Iterator[tuple[str, str]]:
    """Those that are linked into the command or a kit."""
    options = ["--locked", "--all-features"]
    edges = ["--edges", "normal,no-proc-macro", "--prefix", "none"]
    tree = output("cargo", "tree", *options, "--target", target, *edges)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = output("cargo", "metadata", *options, "--format-version", "1", "--filter-platform", target)
    for crate in json.loads(metadata)["packages"]:
        if crate["source"] is None or (crate["name"], "v" + crate["version"]) not in linked:
            continue
        name = f"{crate['name']} {crate['version']} ({crate['license']})"
        folder = Path(crate["manifest_path"]).parent
        files = sorted(file for file in folder.iterdir() if file.is_file() and LICENCE_FILE.match(file.name))
        for file in files:
            yield name, file.read_text(errors="replace")
        if not files:
            authors = ", ".join(crate["authors"]) or "its authors"
            yield name, f"Copyright {authors}. The crate names its licence, and has no file for it."


def others() -> Iterator[tuple[str, str]]:
    for name, package in DEBIAN.items():
        yield name, Path("/usr/share/doc", package, "copyright").read_text()
    rust = Path(output("rustc", "--print", "sysroot").strip(), "share/doc/rust")
    page = (rust / "COPYRIGHT-library.html").read_text()
    text = html.unescape(re.sub(r"<[^>]*>", "", page))
    yield "Rust's standard library", re.sub(r"\n\s*\n", "\n\n", text)
    for licence in ["GPL-3.0-or-later", "GCC-exception-3.1"]:
        yield "GCC's unwinder", (rust / "licenses" / f"{licence}.txt").read_text()


def main() -> None:
    # Many crates have the same text, which is printed once.
    holders: dict[str, list[str]] = {}
    for name, text in [("mpitrial", Path("LICENSE").read_text()), *others(), *crates(sys.argv[1])]:
        holders.setdefault(text.strip(), []).append(name)
    for text, names in holders.items():
        print("=" * 78, *names, "-" * 78, text, "", sep="\n")


if __name__ == "__main__":
    main()
