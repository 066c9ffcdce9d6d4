"""Loaders and data sets for PyTorch. Only this package imports torch."""

from tokbale.errors import require

require("torch", "tokbale.torch")

from tokbale.torch.batch import Batch  # noqa: E402
from tokbale.torch.evaluation import evaluate  # noqa: E402
from tokbale.torch.isolation import leaks  # noqa: E402
from tokbale.torch.loader import Loader, Location  # noqa: E402
from tokbale.torch.ragged import RaggedDataset, collate_padded  # noqa: E402
from tokbale.torch.row_dataset import RowDataset  # noqa: E402
from tokbale.torch.text_dataset import TextDataset, domain_loaders  # noqa: E402

__all__ = [
    "Batch",
    "Loader",
    "Location",
    "RaggedDataset",
    "RowDataset",
    "TextDataset",
    "collate_padded",
    "domain_loaders",
    "evaluate",
    "leaks",
]
