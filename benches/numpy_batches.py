"""Shuffled, shifted batches whose documents are kept apart, in numpy alone."""

import numpy as np


class NumpyBatches:
    def __init__(self, bale, seq_len):
        tokens = np.concatenate(
            [np.fromfile(path, bale.dtype) for path in sorted(bale.path.glob("train*.bin"))]
        )
        self.windows = np.lib.stride_tricks.sliding_window_view(tokens, seq_len + 1)[::seq_len]
        self.eos, self.seq_len, self.places = bale.eos, seq_len, np.arange(32 * seq_len)

    def as_scripts_do(self, indices):
        rows = self.windows[indices].astype(np.int64)
        inputs, targets, columns = (
            rows[:, :-1].copy(),
            rows[:, 1:].copy(),
            self.places[: self.seq_len],
        )
        is_end = inputs == self.eos
        targets[is_end] = -100
        starts = np.zeros_like(inputs)
        starts[:, 1:] = is_end[:, :-1] * columns[1:]
        positions = columns - np.maximum.accumulate(starts, axis=1)
        return {"input_ids": inputs, "targets": targets, "position_ids": positions}

    def __call__(self, indices):
        """The fastest way we know."""
        rows = self.windows[indices]
        inputs, targets = rows[:, :-1].astype(np.int64), rows[:, 1:].astype(np.int64)
        ends = np.flatnonzero(rows[:, :-1] == self.eos)
        targets.reshape(-1)[ends] = -100
        bounds = np.sort(np.concatenate([ends + 1, np.arange(0, inputs.size + 1, self.seq_len)]))
        positions = np.repeat(bounds[:-1], np.diff(bounds))
        np.subtract(self.places[: inputs.size], positions, out=positions)
        return {
            "input_ids": inputs,
            "targets": targets,
            "position_ids": positions.reshape(inputs.shape),
        }
