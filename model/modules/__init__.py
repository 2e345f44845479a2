"""Building blocks from ACUMEN and LGSAN, one idea a file, at any width."""
