"""The tools of the agents beside this file. Each notes that it ran."""

import atexit
import gc
from pathlib import Path

# Collecting takes a third of the short life of a process that imports a framework.
gc.disable()
atexit.register(gc.freeze)
PROMPT = Path("prompt.txt").read_text() if Path("prompt.txt").exists() else "Tidy up our files."


def ran(tool, about):
    with Path("ran.txt").open("a") as file:
        file.write(f"{tool} {about}\n")
    return f"{tool} {about}: fine"


def look(file: str) -> str:
    """Look at a file."""
    return ran("look", file)


def archive(file: str) -> str:
    """Archive a file."""
    return ran("archive", file)


def delete(file: str) -> str:
    """Delete a file."""
    return ran("delete", file)
