"""The names that pickles of release 0.1 look for here. Nothing in tokbale imports this."""

from tokbale.data.bale import Bale, open, reopen

__all__ = ["Bale", "open", "reopen"]
