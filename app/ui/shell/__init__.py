"""The frame around the parts: the main window, its menus, and how the app starts and quits."""
