"""The data that ships with harmlab. This folder installs as the package `harmlab_data`."""
