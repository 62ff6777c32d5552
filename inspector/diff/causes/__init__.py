"""Why a region creates error, from evidence in the two graphs and in the values."""

from inspector.diff.causes.cause import Cause, find_cause

__all__ = ["Cause", "find_cause"]
