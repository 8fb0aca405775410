"""`python -m chi`."""

from chi.cli.entry import main

main()
