"""Take the picture for `make screenshot`: the first screen and the trends of the demo's last week."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from tests.support.chromium import HOW_TO_GET, chromium_path, running_chromium

WIDTH = 1376


def demo_week(folder):
    options = ("--database", f"sqlite:///{folder}/demo.db", "--output", folder)
    subprocess.run((sys.executable, "-m", "report", "demo", *options), check=True)
    return max(Path(folder).glob("week/*/index.html"))


def main(target):
    if not chromium_path():
        sys.exit(HOW_TO_GET)
    with tempfile.TemporaryDirectory() as folder:
        report = demo_week(folder)
        with running_chromium() as browser:
            page = browser.new_page(viewport={"width": WIDTH, "height": 900})
            page.goto(report.as_uri())
            trends = page.locator("#trends").bounding_box()
            clip = {"x": 0, "y": 0, "width": WIDTH, "height": trends["y"] + trends["height"] + 14}
            picture = Image.open(io.BytesIO(page.screenshot(full_page=True, clip=clip)))
    # A palette makes it a third of the size.
    picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(target, optimize=True)


if __name__ == "__main__":
    main(sys.argv[1])
