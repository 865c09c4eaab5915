"""The reports of studies. `load_report` gives the one that suits a run."""
