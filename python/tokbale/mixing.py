"""The names that pickles of release 0.1 look for here. Nothing in tokbale imports this."""

from tokbale.data.mixing import Mixture, Share, Summary, mix

__all__ = ["Mixture", "Share", "Summary", "mix"]
