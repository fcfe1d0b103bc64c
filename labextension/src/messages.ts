/** What JupyterLab and Heartwood's page tell each other. Paths are relative to Jupyter's root. */

export type Theme = "light" | "dark";

export type ToPage = { heartwood: "theme"; theme: Theme };

export type FromPage =
  { heartwood: "ready" } | { heartwood: "project" | "open"; path: string; session?: string };

/** The message in `data`, if it is one of ours and its path stays below the root. */
export function parse(data: unknown): FromPage | null {
  if (typeof data !== "object" || data === null) {
    return null;
  }
  const { heartwood, path, session } = data as Record<string, unknown>;
  if (heartwood === "ready") {
    return { heartwood };
  }
  if ((heartwood === "project" || heartwood === "open") && isBelowRoot(path)) {
    return { heartwood, path, session: typeof session === "string" ? session : undefined };
  }
  return null;
}

function isBelowRoot(path: unknown): path is string {
  return typeof path === "string" && !path.startsWith("/") && !path.split("/").includes("..");
}
