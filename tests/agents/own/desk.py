"""The tools of the agents beside this file. Each notes that it ran."""

from pathlib import Path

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
