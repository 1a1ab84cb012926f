"""The loaded model, offered to programs on this machine in OpenAI's and Anthropic's formats."""
