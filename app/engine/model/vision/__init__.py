"""Pictures as rows of a prompt. docs/pictures.md explains the method."""
