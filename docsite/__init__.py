"""Builds the manual as a site. `zensical.toml` has the settings, and `make docs` runs `docsite.build`."""
