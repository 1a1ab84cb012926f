"""The middle of the window: header, banners, conversation and composer."""
