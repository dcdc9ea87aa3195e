from audit.cli.shared import AsJson, Folder, print_run


def report(folder: Folder, as_json: AsJson = False) -> None:
    """Recompute a run's summary, offline."""
    from audit.report.run import refresh

    print_run(refresh(folder), as_json)
