"""A picture of a report's page, as the README shows it.

python benchmarks/page_picture.py reports/matrix.html docs/page.png [--part releases] [--dark]
"""

import argparse
from pathlib import Path

import chromium


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("page", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--part", default="releases", choices=["findings", "releases", "kernels"])
    parser.add_argument("--width", type=int, default=1440)
    parser.add_argument("--height", type=int, default=1400, help="the most that it may take")
    parser.add_argument("--dark", action="store_true")
    options = parser.parse_args()
    if not options.page.is_file():
        parser.error(f"{options.page} is not a file")
    with chromium.launch() as browser:
        page = browser.new_page(
            viewport={"width": options.width, "height": options.height},
            color_scheme="dark" if options.dark else "light",
        )
        page.goto(options.page.resolve().as_uri())
        part = page.locator(f"#{options.part}")
        if not part.count():
            parser.error(f"{options.page} has no {options.part}")
        part.evaluate("part => scrollBy(0, part.getBoundingClientRect().top - 16)")
        box = part.bounding_box()
        clip = {"x": 0, "y": box["y"] - 16, "width": options.width, "height": box["height"] + 32}
        page.screenshot(path=options.picture, clip=clip)


if __name__ == "__main__":
    main()
