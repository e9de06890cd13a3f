"""A run's losses and validation scores: in a CSV file, and in TensorBoard if that is installed."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

Row = Mapping[str, float]
COLUMNS = ("step", "epoch", "learning_rate", "train_loss", "val_loss")


@contextmanager
def open_log(folder: Path, part: str, scores: Sequence[str], earlier: Sequence[Row]) -> Iterator[Callable[[Row], None]]:
    """Yields what writes a row. The log starts from the `earlier` rows, so steps that a kill undid are not in it."""
    with ExitStack() as stack:
        file = stack.enter_context((folder / f"{part}-log.csv").open("w", 1, "utf-8", newline=""))
        table = csv.DictWriter(file, [*COLUMNS, *scores], extrasaction="ignore", lineterminator="\n")
        table.writeheader()
        table.writerows(earlier)
        board = None
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            undone = int(earlier[-1]["step"]) + 1 if earlier else 0
            board = stack.enter_context(SummaryWriter(str(folder / "tensorboard" / part), purge_step=undone))

        def write(row: Row) -> None:
            table.writerow(row)
            if board:
                for name in row.keys() - {"step", "epoch"}:
                    board.add_scalar(name, row[name], row["step"])
                board.flush()

        yield write
