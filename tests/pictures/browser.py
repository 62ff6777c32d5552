"""Makes docs/images/browser.png. Run it as `python -m tests.pictures.browser`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import models
from tests.support.browsers import chromium, new_page, press, settle, viewing

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "browser.png"


def main() -> None:
    with TemporaryDirectory() as folder, chromium() as browser:
        (model := Path(folder, "minilm.onnx")).symlink_to(models.minilm())
        with viewing(model) as address:
            page = new_page(browser, 1280, 680, scale=1.5)
            page.goto(address)
            view = page.locator(".oi-view")
            settle(view)
            press(view, "/layer.0 query op:MatMul\n1")
            page.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
