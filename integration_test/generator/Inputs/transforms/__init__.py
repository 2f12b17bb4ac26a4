"""Programs to which upstream's transform dialect has applied a random schedule."""
