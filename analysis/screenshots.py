"""Take the docs' pictures of a report: python -m analysis.screenshots runs/demo"""

import sys
from pathlib import Path

from analysis.speed.page import chromium_page

IMAGES = Path(__file__).parents[1] / "docs" / "images"

if __name__ == "__main__":
    with chromium_page(1100, 720) as page:
        page.goto((Path(sys.argv[1]) / "report.html").resolve().as_uri())
        page.screenshot(path=IMAGES / "report.png")
        page.locator("[data-tone=bad]").click()
        page.locator("#grid tbody button").nth(1).click()
        page.screenshot(path=IMAGES / "rollouts.png")
