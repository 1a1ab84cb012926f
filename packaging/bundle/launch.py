"""The bundle's entry point."""

import multiprocessing
import os
import sys

# Libraries start helper processes through sys.executable, which in a bundle is this program.
multiprocessing.freeze_support()

# The browser that opens a link must load the system's libraries, not the bundle's.
os.environ.pop("LD_LIBRARY_PATH", None)
if original := os.environ.get("LD_LIBRARY_PATH_ORIG"):
    os.environ["LD_LIBRARY_PATH"] = original

from app.chats.attachments import child  # noqa: E402

if sys.argv[1:] == [child.BUNDLE_FLAG]:
    child.main()
else:
    from app.cli.main import main

    main()
