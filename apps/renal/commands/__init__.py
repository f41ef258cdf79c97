"""One module for each subcommand of ``renal``."""
