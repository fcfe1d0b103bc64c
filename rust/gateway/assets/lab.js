/** The theme, and what the page and a JupyterLab around it tell each other. */

const root = document.documentElement;
const dark = matchMedia("(prefers-color-scheme: dark)");
let chosen = new URLSearchParams(location.search).get("theme");

function showTheme() {
  root.dataset.theme = (chosen === null ? dark.matches : chosen === "dark") ? "dark" : "light";
}

/** @param {{ heartwood: "ready" } | { heartwood: "project" | "open", path: string, session?: string }} message */
export function tellLab(message) {
  if (parent !== window) {
    parent.postMessage(message, origin);
  }
}

export function joinLab() {
  showTheme();
  dark.addEventListener("change", showTheme);
  addEventListener("message", (event) => {
    if (event.origin === origin && event.source === parent && event.data?.heartwood === "theme") {
      chosen = String(event.data.theme);
      root.classList.add("lab");
      showTheme();
    }
  });
  tellLab({ heartwood: "ready" });
}
