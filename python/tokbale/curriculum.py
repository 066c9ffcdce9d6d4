"""The names that pickles of release 0.1 look for here. Nothing in tokbale imports this."""

from tokbale.data.curriculum import Curriculum, Stage

__all__ = ["Curriculum", "Stage"]
