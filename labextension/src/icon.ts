import { LabIcon } from "@jupyterlab/ui-components";

import svgstr from "../../python/heartwood/jupyter/icon.svg";

export const icon = new LabIcon({ name: "heartwood:rings", svgstr });

/** The launcher's first row takes its icons as addresses. */
export const iconUrl = `data:image/svg+xml,${encodeURIComponent(svgstr)}`;
