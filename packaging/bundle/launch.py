"""The bundle's entry point."""

import multiprocessing

# Libraries start helper processes through sys.executable, which in a bundle is this program.
multiprocessing.freeze_support()

from app.cli.main import main  # noqa: E402

main()
