/** Heartwood's tile, command and tabs. Uses only what JupyterLab 3.4 and 4 both have. */

import {
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin,
} from "@jupyterlab/application";
import { DOMUtils, ICommandPalette, IThemeManager, WidgetTracker } from "@jupyterlab/apputils";
import { IFileBrowserFactory } from "@jupyterlab/filebrowser";
import { ILauncher } from "@jupyterlab/launcher";

import { openDocument } from "./documents";
import { icon, iconUrl } from "./icon";
import { type Host, Panel } from "./panel";

const OPEN = "heartwood:open";

/** The launcher gives `cwd`, the palette `isPalette`, and the restorer all but that. */
type OpenArguments = { cwd?: string; id?: string; session?: string; isPalette?: boolean };

function activate(
  app: JupyterFrontEnd,
  browsers: IFileBrowserFactory | null,
  launcher: ILauncher | null,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null,
  themes: IThemeManager | null,
): void {
  const { contents, serverSettings } = app.serviceManager;
  const panels = new WidgetTracker<Panel>({ namespace: "heartwood" });
  const host: Host = {
    url: `${serverSettings.baseUrl}heartwood/`,
    theme: () => (themes?.theme && !themes.isLight(themes.theme) ? "dark" : "light"),
    open: (path) => void openDocument(app, path),
    projectChanged: (panel) => void panels.save(panel),
  };

  function open({ cwd, id, session }: OpenArguments): Panel {
    const folder = contents.localPath(cwd ?? browsers?.tracker.currentWidget?.model.path ?? "");
    let panel = panels.find((other) => other.project === folder);
    if (panel === undefined) {
      panel = new Panel(host, id ?? DOMUtils.createDomID(), folder, session);
      app.shell.add(panel, "main");
      void panels.add(panel);
    }
    app.shell.activateById(panel.id);
    return panel;
  }

  app.commands.addCommand(OPEN, {
    label: ({ isPalette }: OpenArguments) => (isPalette ? "Open Heartwood" : "Heartwood"),
    caption: "Ask for an analysis in this folder, and review each step",
    icon: ({ isPalette }: OpenArguments) => (isPalette ? undefined : icon),
    execute: open,
  });
  launcher?.add({ command: OPEN, category: "Notebook", kernelIconUrl: iconUrl });
  palette?.addItem({ command: OPEN, category: "Heartwood", args: { isPalette: true } });
  void restorer?.restore(panels, {
    command: OPEN,
    args: (panel) => ({ cwd: panel.project, id: panel.id, session: panel.session ?? "" }),
    name: (panel) => panel.id,
  });
  themes?.themeChanged.connect(() => {
    panels.forEach((panel) => {
      panel.sendTheme();
    });
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: "heartwood-labextension:plugin",
  autoStart: true,
  optional: [IFileBrowserFactory, ILauncher, ICommandPalette, ILayoutRestorer, IThemeManager],
  activate,
};

export default plugin;
