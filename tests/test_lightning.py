"""From any checkpoint, Lightning serves what the unbroken run would."""

import logging
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from runs import all_rows, numbered, rows_in
from tokbale import TokbaleWarning, mix
from tokbale.torch import Loader

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:::pytorch_lightning")
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)

ROWS = numbered(1, 11)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.rows = torch.nn.Parameter(torch.ones(1)), []

    def training_step(self, batch):
        self.rows.append(rows_in(batch if isinstance(batch, list) else [batch]))
        return self.weight.sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(loader, checkpoint=None, validates=False, hooks=None, **options):
    """The rows of each step, and the trainer."""
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu", enable_checkpointing="callbacks" in options, **quiet, **options
    )
    model, validation = Recorder(), Loader(ROWS, 6, shuffle=False) if validates else None
    vars(model).update(hooks or {})
    trainer.fit(model, loader, validation, ckpt_path=checkpoint)
    return model.rows, trainer


def saving(name, **when):
    return ModelCheckpoint("saved", f"{name}-{{step}}", save_top_k=-1, **when)


@pytest.mark.parametrize("validates", [False, True])
@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize("by_steps", [False, True])
def test_every_checkpoint_resumes_exactly(by_steps, limit, validates):
    def excluding():
        loader = Loader(ROWS, 4)
        loader.exclude(loader.locate(0)[0])
        return loader

    plain = excluding()
    expected = []
    for epoch in range(3):
        plain.set_epoch(epoch)
        expected += [rows_in([batch]) for batch in plain][:limit]
    options = {"max_steps": len(expected)} if by_steps else {"max_epochs": 3}
    options |= {"limit_train_batches": limit, "validates": validates}
    assert fit(excluding(), callbacks=at_every_step_and_epoch(), **options)[0] == expected
    fit(excluding(), callbacks=[saving("validated", save_on_train_epoch_end=False)], **options)

    assert len(checkpoints()) >= len(expected) + 3
    for checkpoint, step in checkpoints():
        assert fit(Loader(ROWS, 4), checkpoint, **options)[0] == expected[step:], checkpoint.name


@pytest.mark.parametrize("stops", [(2, 4), (3, 7), (1, 6)], ids=str)
def test_a_run_that_max_steps_has_stopped_goes_on_within_its_epoch(stops):
    rows, checkpoint = [], None
    for stop in (*stops, 10):
        steps, trainer = fit(Loader(ROWS, 4), checkpoint, max_steps=stop)
        rows, checkpoint = rows + steps, f"{stop}.ckpt"
        trainer.save_checkpoint(checkpoint)
    assert rows == fit(Loader(ROWS, 4), max_steps=10)[0]


def at_every_step_and_epoch():
    return [saving("step", every_n_train_steps=1), saving("epoch", save_on_train_epoch_end=True)]


def checkpoints():
    """Each with its step."""
    return [(path, int(path.stem.partition("=")[2])) for path in sorted(Path("saved").iterdir())]


@pytest.mark.parametrize("end", [{"max_epochs": 3}, {"max_steps": 8}], ids=str)
def test_every_checkpoint_resumes_after_a_skip(end):
    def skipping(checkpoint=None, **options):
        loader = Loader(ROWS, 4)

        def at_a_batch(*_):
            if (loader.epoch, loader.step) == (0, 0):
                loader.skip(1)

        return fit(
            loader, checkpoint, hooks={"on_train_batch_start": at_a_batch}, **end, **options
        )[0]

    expected = skipping(callbacks=at_every_step_and_epoch())
    assert len(expected) == 8
    for checkpoint, step in checkpoints():
        assert skipping(checkpoint) == expected[step:], checkpoint.name


def test_every_checkpoint_resumes_with_loaders_of_two_lengths():
    def two():
        return [Loader(ROWS, 4), Loader(numbered(50, 7), 4)]

    expected, _ = fit(two(), max_epochs=3, callbacks=at_every_step_and_epoch())
    for checkpoint, step in checkpoints():
        assert fit(two(), checkpoint, max_epochs=3)[0] == expected[step:], checkpoint.name


@pytest.mark.parametrize("limit", [None, 2])
def test_a_checkpoint_that_is_saved_straight_after_a_resume_resumes_too(limit):
    def run(checkpoint=None):
        callbacks = [saving("epoch", enable_version_counter=False)]
        options = {"max_steps": 6, "limit_train_batches": limit, "callbacks": callbacks}
        return fit(Loader(ROWS, 4), checkpoint, **options)[0]

    expected, (checkpoint, step) = run(), checkpoints()[0]
    assert run(checkpoint) == run(checkpoint) == expected[step:]


def test_a_look_at_a_batch_changes_nothing_and_steering_at_the_start_holds():
    def peeked():
        loader = Loader(ROWS, 4)
        next(iter(loader))
        return loader

    expected, _ = fit(peeked(), max_epochs=2, callbacks=[saving("epoch")])
    assert expected == fit(Loader(ROWS, 4), max_epochs=2)[0]
    loader = peeked()
    hooks = {"on_train_start": lambda: loader.skip(1)}
    assert fit(loader, checkpoints()[0][0], hooks=hooks, max_epochs=2)[0] == expected[4:]


def test_a_larger_batch_loses_no_rows_and_a_run_that_would_end_early_gets_a_warning():
    mixed = mix({"a": numbered(1, 40)})
    before, _ = fit(
        Loader(mixed, 2), max_steps=8, callbacks=[saving("step", every_n_train_steps=8)]
    )
    [(checkpoint, _)] = checkpoints()
    after, _ = fit(Loader(mixed, 4), checkpoint, max_steps=14)
    assert [row for step in before + after for row in step] == all_rows(mixed)
    with pytest.warns(TokbaleWarning, match="done with 4 steps left.*max_steps"):
        fit(Loader(mixed, 4), checkpoint, max_epochs=1)

    fit(Loader(mixed, 2), max_steps=5)[1].save_checkpoint("stopped.ckpt")
    with pytest.warns(TokbaleWarning, match="done with 15 steps left"):
        assert fit(Loader(mixed, 2), "stopped.ckpt", max_epochs=2)[0][:3] == before[5:]


def test_an_epoch_that_a_hook_ends_is_followed_by_a_new_order_unless_it_is_to_overfit():
    expected, _ = fit(Loader(ROWS, 4), max_epochs=3, limit_train_batches=1)
    hooks = {"on_train_batch_start": lambda batch, number: -1 if number else None}
    assert fit(Loader(ROWS, 4), hooks=hooks, max_epochs=3)[0] == expected
    assert fit(Loader(ROWS, 4), max_epochs=3, overfit_batches=1)[0] == expected[:1] * 3


def test_a_new_epoch_may_have_new_data():
    fit(Loader(ROWS, 4), max_epochs=1, callbacks=[saving("epoch")])
    other = Loader(numbered(50, 8), 4)
    with pytest.warns(TokbaleWarning, match="starts afresh"):
        steps, _ = fit(other, "saved/epoch-step=3.ckpt", max_epochs=2)
    other.set_epoch(1)
    assert steps == [rows_in([batch]) for batch in other]


def test_a_mixture_whose_epochs_are_cut_short_gets_a_warning():
    with pytest.warns(TokbaleWarning, match="with 2 steps left.*same rows"):
        fit(Loader(mix({"a": ROWS}), 4), max_epochs=2, limit_train_batches=1)


def test_any_other_caller_sets_the_epoch():
    loader = Loader(ROWS, 4)
    loader.sampler.set_epoch(5)
    assert loader.epoch == 5
