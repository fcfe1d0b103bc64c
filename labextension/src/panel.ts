/** A tab that frames Heartwood's page, and listens to that frame alone. */

import { Widget } from "@lumino/widgets";

import { icon } from "./icon";
import { parse, type Theme, type ToPage } from "./messages";

/** What a panel needs from JupyterLab. */
export interface Host {
  /** The page's address, without a query. */
  readonly url: string;
  theme(): Theme;
  open(path: string): void;
  projectChanged(panel: Panel): void;
}

export class Panel extends Widget {
  private readonly frame = document.createElement("iframe");

  constructor(
    private readonly host: Host,
    id: string,
    private folder: string,
    public session?: string,
  ) {
    super();
    this.id = id;
    this.addClass("hw-Panel");
    this.title.icon = icon;
    this.title.closable = true;
    this.showProject();

    this.frame.title = "Heartwood";
    // Terra refuses a request that has no Referer, and JupyterLab's own frames send none.
    this.frame.referrerPolicy = "same-origin";
    const query = { project: folder, theme: host.theme(), ...(session ? { session } : {}) };
    this.frame.src = `${host.url}?${new URLSearchParams(query)}`;
    this.node.append(this.frame);
    window.addEventListener("message", this.receive);
  }

  /** The folder that the page shows, relative to Jupyter's root. */
  get project(): string {
    return this.folder;
  }

  sendTheme(): void {
    const message: ToPage = { heartwood: "theme", theme: this.host.theme() };
    this.frame.contentWindow?.postMessage(message, window.origin);
  }

  override dispose(): void {
    window.removeEventListener("message", this.receive);
    super.dispose();
  }

  protected override onActivateRequest(): void {
    this.frame.focus();
  }

  /** Lumino would only detach the tab, and keep it for restoring. */
  protected override onCloseRequest(): void {
    this.dispose();
  }

  private readonly receive = (event: MessageEvent<unknown>): void => {
    if (event.origin !== window.origin || event.source !== this.frame.contentWindow) {
      return;
    }
    const message = parse(event.data);
    switch (message?.heartwood) {
      case "ready":
        this.sendTheme();
        break;
      case "project":
        this.folder = message.path;
        this.session = message.session;
        this.showProject();
        this.host.projectChanged(this);
        break;
      case "open":
        this.host.open(message.path);
        break;
    }
  };

  private showProject(): void {
    const name = this.folder.split("/").pop();
    this.title.label = name ? `Heartwood: ${name}` : "Heartwood";
    this.title.caption = name ? `Heartwood in ${this.folder}` : "Heartwood";
  }
}
