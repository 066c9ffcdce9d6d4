"""Has the blocks of remote bales fetched before their steps come."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from tokbale.data.servable_rows import ServableRows
from tokbale.steering.grid import Step
from tokbale.steering.legs import Leg
from tokbale.steering.locality import remote_folders
from tokbale.storage.remote.read_ahead import ReadAhead, StepRows
from tokbale.torch.steps import Steps


def fetched_ahead(
    legs: Sequence[Leg], batches: Steps, list_steps: Callable[[], Iterator[Step]], lead: int
) -> Iterator[Step]:
    """The steps, each once its downloads are in.

    The caller takes `lead` more steps than it has handed out batches, to make those ahead.
    """
    folders = [folder for leg in legs for folder in remote_folders(leg.servable)]
    steps = list_steps()
    if not folders:
        yield from steps
        return

    def rows_of(step: Step) -> StepRows:
        rows, indices = batches.chosen(step)
        assert isinstance(rows, ServableRows), "nothing else is made of bales"
        return StepRows(rows.view, rows.rows_of_view(indices))

    # The first batch waits for nothing but its own blocks, and may be all that is wanted.
    yield from islice(steps, lead + 1)
    ahead = ReadAhead(map(rows_of, islice(list_steps(), lead + 1, None)), folders)
    try:
        for number, step in enumerate(steps):
            ahead.wait_for(number, served=max(number - lead, 0))
            yield step
    finally:
        ahead.close()
