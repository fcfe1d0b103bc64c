name: Heartwood
category: Interactive Apps
subcategory: Servers
role: batch_connect
description: |
  JupyterLab with Heartwood, a coding agent for research on controlled data, on a compute node.
