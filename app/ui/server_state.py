"""An MCP server's state in words, for the settings and for the composer's list of tools."""

from app.assistant.servers import Server
from app.i18n import _, ngettext


def state_of(server: Server | None) -> tuple[str, str]:
    """The words, and the kind of label that shows them."""
    if server is None or server.state == "stopped":
        return _("Not running. It starts when a chat needs it."), "caption"
    if server.state == "starting":
        return _("Starting…"), "caption"
    if server.state == "failed":
        return _("Not working. {cause}").format(cause=server.cause), "danger"
    count = len(server.tools)
    words = ngettext("Running, with {count} tool.", "Running, with {count} tools.", count)
    return words.format(count=count), "caption"
