"""A progress bar for each stage of fitting an `ACA`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_STAGES = ("layer", "refinement", "batches")  # In the order of the core's Stage.


@contextmanager
def show_progress_bars(verbose: bool) -> Iterator[Callable[[int, float], None] | None]:
    """Yield the callback that the core calls after each iteration, or None unless `verbose`."""
    if not verbose:
        yield None
        return
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("verbose needs tqdm: pip install 'anchorpca-native[progress]'") from error

    bar: Any = None
    current = -1

    def report_loss(stage: int, loss: float) -> None:
        nonlocal bar, current
        if stage != current:
            if bar is not None:
                bar.close()
            # No total: fits end when the loss converges, long before max_iter.
            bar, current = tqdm(desc=f"ACA {_STAGES[stage]}"), stage
        bar.set_postfix_str(f"loss={loss:.6g}", refresh=False)
        bar.update()

    try:
        yield report_loss
    finally:
        if bar is not None:
            bar.close()
