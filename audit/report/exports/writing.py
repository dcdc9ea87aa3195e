"""Write a run's exports. Each appears whole or not at all, and replaces only an earlier export."""

import csv
import io
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow.parquet as pq

from audit.core.errors import InputError
from audit.core.files import explaining_disk_errors
from audit.core.text import suggestion
from audit.report.exports import tables
from audit.report.exports.hub import write_dataset
from audit.report.exports.inspect_log import require_inspect, write_log
from audit.report.formats import spreadsheet_text
from audit.report.saved import Saved

_MARKER = ".plan-audit-export"


def _csv(saved: Saved, folder: Path) -> None:
    rollouts = tables.rollout_batches(saved, transcripts=False).read_all()
    for name, table in {"rollouts": rollouts, "tasks": tables.task_table(saved)}.items():
        buffer = io.StringIO()
        rows = [table.column_names, *(row.values() for row in table.to_pylist())]
        csv.writer(buffer).writerows(
            [spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row]
            for row in rows
        )
        text = buffer.getvalue()
        # Excel needs the mark to read UTF-8, and other readers are better off without it.
        (folder / f"{name}.csv").write_bytes(
            text.encode("utf-8" if text.isascii() else "utf-8-sig")
        )


def _parquet(saved: Saved, folder: Path) -> None:
    batches = tables.rollout_batches(saved, transcripts=True)
    with pq.ParquetWriter(folder / "rollouts.parquet", batches.schema, compression="zstd") as file:
        for batch in batches:
            file.write_batch(batch)
    pq.write_table(tables.task_table(saved), folder / "tasks.parquet")


def _datasets(saved: Saved, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        _parquet(saved, Path(scratch))
        write_dataset(saved, Path(scratch), folder / "dataset")


WRITERS: dict[str, Callable[[Saved, Path], None]] = {
    "csv": _csv,
    "parquet": _parquet,
    "datasets": _datasets,
    "inspect": write_log,
}


def export(saved: Saved, formats: str | Sequence[str], out: Path) -> list[Path]:
    given = [formats] if isinstance(formats, str) else formats
    names = [name for each in given for name in each.lower().replace(",", " ").split()]
    names = list(WRITERS if "all" in names else dict.fromkeys(names))
    for name in names or [""]:
        if name not in WRITERS:
            raise InputError(f"--format: no format is named '{name}'. {suggestion(name, WRITERS)}")
    if "inspect" in names:
        require_inspect()
    if not saved.trials:
        raise InputError(f"{saved.folder.path} has no rollout to export yet.")
    with explaining_disk_errors(out):
        if out.is_file():
            raise InputError(f"{out} is a file. Give --out a folder.")
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=out) as scratch:
            for name in names:
                WRITERS[name](saved, Path(scratch))
            return _moved(sorted(Path(scratch).iterdir()), out)


def _moved(made: list[Path], out: Path) -> list[Path]:
    marker = out / _MARKER
    ours = set(marker.read_text("utf-8").splitlines()) if marker.exists() else set()
    targets = [out / path.name for path in made]
    for target in targets:
        if target.exists() and target.name not in ours:
            raise InputError(
                f"{target} is not an earlier export. Move it, or choose another --out."
            )
    marker.write_text("\n".join(sorted(ours | {path.name for path in made})), "utf-8")
    for path, target in zip(made, targets, strict=True):
        if target.is_dir():
            shutil.rmtree(target)
        path.replace(target)
    return targets
