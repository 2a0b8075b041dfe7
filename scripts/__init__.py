"""What the Makefile runs. None of this is installed."""
