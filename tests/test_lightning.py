"""From any checkpoint, Lightning serves what the unbroken run would."""

import logging
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from runs import numbered, rows_in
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
        self.rows.append(rows_in([batch]))
        return self.weight.sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(loader, checkpoint=None, validates=False, **options):
    """The rows of each step, and the trainer."""
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu", enable_checkpointing="callbacks" in options, **quiet, **options
    )
    model, validation = Recorder(), Loader(ROWS, 6, shuffle=False) if validates else None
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
    callbacks = [
        saving("step", every_n_train_steps=1),
        saving("epoch", every_n_epochs=1, save_on_train_epoch_end=True),
    ]
    assert fit(excluding(), callbacks=callbacks, **options)[0] == expected
    fit(excluding(), callbacks=[saving("validated", save_on_train_epoch_end=False)], **options)

    checkpoints = sorted(Path("saved").iterdir())
    assert len(checkpoints) >= len(expected) + 3
    for checkpoint in checkpoints:
        step = int(checkpoint.stem.partition("=")[2])
        if step < len(expected):
            assert fit(Loader(ROWS, 4), checkpoint, **options)[0] == expected[step:], (
                checkpoint.name
            )


@pytest.mark.parametrize("stops", [(2, 4), (3, 7), (1, 6)], ids=str)
def test_a_run_that_max_steps_has_stopped_goes_on_within_its_epoch(stops):
    rows, checkpoint = [], None
    for stop in (*stops, 10):
        steps, trainer = fit(Loader(ROWS, 4), checkpoint, max_steps=stop)
        rows, checkpoint = rows + steps, f"{stop}.ckpt"
        trainer.save_checkpoint(checkpoint)
    assert rows == fit(Loader(ROWS, 4), max_steps=10)[0]


def test_a_new_epoch_may_have_new_data():
    fit(Loader(ROWS, 4), max_epochs=1, callbacks=[saving("epoch")])
    other = Loader(numbered(50, 8), 4)
    with pytest.warns(TokbaleWarning, match="starts afresh"):
        steps, _ = fit(other, "saved/epoch-step=3.ckpt", max_epochs=2)
    other.set_epoch(1)
    assert steps == [rows_in([batch]) for batch in other]


def test_a_mixture_whose_epochs_are_cut_short_gets_a_warning():
    with pytest.warns(TokbaleWarning, match="after 1 of 3 steps.*same rows"):
        fit(Loader(mix({"a": ROWS}), 4), max_epochs=2, limit_train_batches=1)


def test_any_other_caller_sets_the_epoch():
    loader = Loader(ROWS, 4)
    loader.sampler.set_epoch(5)
    assert loader.epoch == 5
