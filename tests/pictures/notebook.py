"""Makes docs/images/notebook.png. Run it as `python -m tests.pictures.notebook`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.notebook.lab import running_lab
from tests.support import models
from tests.support.browsers import settle

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "notebook.png"


def main() -> None:
    with TemporaryDirectory() as folder, running_lab(Path(folder), scale=1.5) as lab:
        (lab.folder / "minilm.onnx").symlink_to(models.minilm())
        (lab.folder / "minilm.int8.onnx").symlink_to(models.minilm_int8())
        np.savez(lab.folder / "sentences.npz", **models.sentences(*models.SENTENCES))
        lab.new_notebook("minilm.ipynb")
        lab.run("import inspector")
        view = lab.view('inspector.view("minilm.onnx", "minilm.int8.onnx", "sentences.npz")')
        view.get_by_role("button", name="Blame").click()
        settle(view)
        lab.page.mouse.move(0, 0)
        lab.page.locator(".jp-Cell").filter(has=lab.page.locator(".oi-view")).screenshot(
            path=PICTURE
        )


if __name__ == "__main__":
    main()
