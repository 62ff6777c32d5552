// Jupyter forgets which output a display belongs to when the page is reloaded or the cell is moved.
// The kernel then cannot update the saved picture, so it is put into the notebook from here.

function keepStill(model, { mark, html }) {
  for (const { outputs } of model.widget_manager?.context?.model?.cells ?? []) {
    for (let at = 0; at < (outputs?.length ?? 0); at += 1) {
      const saved = [outputs.get(at).data["text/html"] ?? ""].flat().join("");
      if (!saved.startsWith(mark) || saved === html) continue;
      const data = { "text/html": html, "text/plain": "" };
      outputs.set(at, { output_type: "display_data", data, metadata: {} });
    }
  }
}
