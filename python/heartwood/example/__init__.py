"""An example project with synthetic OMOP tables: run `python -m heartwood.example FOLDER`."""
