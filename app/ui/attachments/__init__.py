"""Attachments in the window: reading them, their chips, and a look inside one."""
