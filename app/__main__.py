"""`python -m app` is `kflash-chat`."""

from app.cli.main import main

main()
