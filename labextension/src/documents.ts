/** Opens a project's file in JupyterLab, as text unless its kind is known to be safe to show. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import { showErrorMessage } from "@jupyterlab/apputils";
import type { IDocumentWidget } from "@jupyterlab/docregistry";

/**
 * A model may have written the file, so HTML, SVG and whatever else has a viewer stay text. So does
 * a notebook: opening one fetches its images, and starts a kernel that imports from its folder.
 */
const SHOWN_BY_VIEWER = /\.(csv|gif|jpe?g|pdf|png|tsv)$/i;

export async function openDocument(app: JupyterFrontEnd, path: string): Promise<void> {
  const args = SHOWN_BY_VIEWER.test(path) ? { path } : { path, factory: "Editor" };
  try {
    const widget: IDocumentWidget | undefined = await app.commands.execute("docmanager:open", args);
    // A tab that was open already still shows the file as it was before the agent changed it.
    if (widget?.context.isReady && !widget.context.model.dirty) {
      await widget.context.revert();
    }
  } catch (error) {
    await showErrorMessage(`Cannot open ${path}`, error instanceof Error ? error : String(error));
  }
}
