"""Numbers taken from the log as of a moment: decayed counts, rates, recencies and neighbours."""
