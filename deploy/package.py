"""Build the Lambda zip without Docker. `make package` runs this script with Lambda's version of Python."""

import argparse
import compileall
import hashlib
import py_compile
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RUNTIME = (3, 13)
PLATFORMS = {"x86_64": "x86_64-manylinux_2_34", "arm64": "aarch64-manylinux_2_34"}
MAX_UNZIPPED_MIB = 200  # Lambda allows 250 MiB, including any layers.
# kubernetes/aio is a 40 MiB copy of the client for asyncio, and the only user of aiohttp. pygments colours a terminal.
UNUSED_FOLDERS = ("bin", "kubernetes/aio", "aiohttp", "pygments")


def main() -> None:
    """Add the project's files to a copy of the libraries' zip, and check its size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architecture", choices=PLATFORMS, required=True)
    parser.add_argument("--uv", required=True, help="the uv program")
    parser.add_argument("--output", type=Path, required=True)
    options = parser.parse_args()
    if sys.version_info[:2] != RUNTIME:
        sys.exit("Only Python 3.13 makes the bytecode that Lambda needs. Use `make package`.")

    options.output.parent.mkdir(parents=True, exist_ok=True)
    draft = options.output.with_suffix(".draft")
    shutil.copyfile(build_libraries(options.architecture, options.uv), draft)
    with tempfile.TemporaryDirectory() as name:
        folder, ignore = Path(name), shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(ROOT / "deploy/lambda", folder, ignore=ignore, dirs_exist_ok=True)
        shutil.copytree(ROOT / "report", folder / "report", ignore=ignore)
        shutil.copytree(ROOT / "templates", folder / "report/templates", ignore=ignore)
        shutil.copy(ROOT / "handler.py", folder)
        add_compiled(folder, draft)

    with zipfile.ZipFile(draft) as archive:
        unzipped = sum(entry.file_size for entry in archive.infolist()) / 2**20
    if unzipped >= MAX_UNZIPPED_MIB:
        draft.unlink()
        sys.exit(f"The package is {unzipped:.0f} MiB unzipped, and must stay under {MAX_UNZIPPED_MIB}.")
    draft.replace(options.output)
    print(f"{options.output}: {options.output.stat().st_size / 2**20:.0f} MiB, {unzipped:.0f} MiB unzipped")


def build_libraries(architecture: str, uv: str) -> Path:
    """Return a zip of the pinned libraries. It is cached until the pins or this script change."""
    pins = ROOT / "requirements.txt"
    digest = hashlib.sha256(pins.read_bytes() + Path(__file__).read_bytes()).hexdigest()[:12]
    cached = ROOT / f"build/lambda/libraries-{architecture}-{digest}.zip"
    if cached.exists():
        return cached
    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cached.parent) as name:
        folder, draft = Path(name, "libraries"), Path(name, "libraries.zip")
        target_options = [
            "--python",
            sys.executable,
            "--python-platform",
            PLATFORMS[architecture],
            "--only-binary=:all:",
        ]
        if subprocess.call(
            [uv, "pip", "install", "--quiet", "--target", folder, *target_options, "-r", pins]
        ):
            sys.exit("The libraries could not be installed. See the error from uv above.")
        for unused in UNUSED_FOLDERS:
            shutil.rmtree(folder / unused)
        add_compiled(folder, draft)
        for outdated in cached.parent.glob(f"libraries-{architecture}-*.zip"):
            outdated.unlink()
        draft.replace(cached)
    return cached


def add_compiled(folder: Path, target: Path) -> None:
    """Compile the folder's modules, and add all its files to the target zip.

    Lambda's disk is read-only, so without bytecode every cold start would compile everything again.
    """
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH  # A zip does not keep exact times.
    if not compileall.compile_dir(
        folder, quiet=1, workers=0, invalidation_mode=unchecked, stripdir=str(folder), prependdir="/var/task"
    ):
        sys.exit("A file could not be compiled. See the error above.")
    with zipfile.ZipFile(target, "a") as archive:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            entry = zipfile.ZipInfo(path.relative_to(folder).as_posix())
            entry.external_attr = 0o100755 << 16  # Lambda reads the files as another user.
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED, compresslevel=3)


if __name__ == "__main__":
    main()
