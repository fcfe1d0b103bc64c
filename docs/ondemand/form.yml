# Set `cluster` and `portal` for your site.
cluster: carina

attributes:
  # The portal as the browser's address bar shows it, with no path. Jupyter refuses other origins.
  portal: https://ondemand.example.org
  environment:
    label: Python environment
    help: A virtual or conda environment that holds JupyterLab and Heartwood.
    value: ~/heartwood-env
    required: true
  folder:
    label: Folder
    help: The top of JupyterLab's file browser. Your projects are folders below it.
    required: true
  cores:
    label: Cores
    widget: number_field
    min: 1
    value: 2
  memory_gb:
    label: Memory (GB)
    widget: number_field
    min: 2
    value: 8

form:
  - portal
  - environment
  - folder
  - bc_account
  - bc_queue
  - bc_num_hours
  - cores
  - memory_gb
