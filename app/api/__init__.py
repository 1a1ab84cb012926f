"""The loaded model, offered to other programs on this machine in OpenAI's format."""
