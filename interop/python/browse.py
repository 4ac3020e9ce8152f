"""Uses the dashboard of a live job in headless Chromium, and prints what it finds as JSON.

Usage: browse.py CHROMIUM URL SCREENSHOTS

Once it has looked at the pages it prints "send", and waits for the count of records to change.
"""

import json
import sys
from pathlib import Path
from typing import Literal

from playwright.sync_api import Page, expect, sync_playwright

# The lowest contrast between any text and the first colour behind it, as WCAG defines it.
CONTRAST = """() => {
  const light = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((n) => n / 255)
      .map((n) => (n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (e) => {
    const colour = getComputedStyle(e).backgroundColor;
    return colour.startsWith("rgba") ? behind(e.parentElement) : colour;
  };
  return Math.min(...[...document.body.querySelectorAll("*")].filter((e) => e.innerText).map((e) => {
    const ratio = light(getComputedStyle(e).color) / light(behind(e));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


def look(page: Page, picture: Path) -> list[dict[str, object]]:
    """Measures a page in each colour scheme and width."""
    looks = []
    schemes: list[Literal["light", "dark"]] = ["light", "dark"]
    for scheme in schemes:
        for width in (1200, 360):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            page.screenshot(path=f"{picture}-{scheme}-{width}.png", full_page=True)
            looks.append(
                {
                    "scheme": scheme,
                    "background": page.evaluate(
                        "getComputedStyle(document.body).backgroundColor"
                    ),
                    "overflow": page.evaluate("document.documentElement.scrollWidth")
                    - width,
                    "contrast": page.evaluate(CONTRAST),
                }
            )
    return looks


def tab_to(page: Page, text: str) -> None:
    for _ in range(60):
        page.keyboard.press("Tab")
        if text in page.evaluate(
            "document.activeElement.matches('a, summary') ? document.activeElement.innerText : ''"
        ):
            return
    raise AssertionError(f"Tab never reaches {text}")


def main() -> None:
    chromium, url, folder = sys.argv[1:]
    requests: list[str] = []
    complaints: list[str] = []
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.goto(url)
        looks = look(page, Path(folder, "job"))
        text, injected = page.inner_text("main"), page.locator("#injected").count()

        tab_to(page, "shop.sales")
        read = page.locator(".tally dd").first
        before = read.inner_text()
        print("send", flush=True)
        expect(read).not_to_have_text(before)
        page.keyboard.press("Enter")  # the refresh has kept the focus
        expect(page.locator("h1")).to_have_text("shop.sales")
        tab_to(page, "append")
        page.keyboard.press("Enter")
        statement = page.locator("details[open] pre").first.inner_text()
        looks += look(page, Path(folder, "table"))

        found = {"looks": looks, "text": text, "injected": injected}
        found |= {"statement": statement, "requests": requests}
        print(json.dumps(found | {"complaints": complaints}))


if __name__ == "__main__":
    main()
