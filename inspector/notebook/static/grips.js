// The lines between the panes can be dragged. A double click puts one back.

function makeGrips(panes) {
  for (const grip of panes.querySelectorAll("[data-grip]")) {
    const size = `--oi-${grip.dataset.grip}`;
    grip.addEventListener("pointerdown", (event) => grip.setPointerCapture(event.pointerId));
    grip.addEventListener("dblclick", () => panes.style.removeProperty(size));
    grip.addEventListener("pointermove", ({ pointerId, clientX, clientY }) => {
      if (!grip.hasPointerCapture(pointerId)) return;
      const { left, right, top, width, height } = panes.getBoundingClientRect();
      const share = {
        "list-width": (clientX - left) / width,
        "list-height": (clientY - top) / height,
        "card-width": (right - clientX) / width,
      }[grip.dataset.grip];
      panes.style.setProperty(size, `${100 * Math.max(0.1, Math.min(0.8, share))}%`);
    });
  }
}
