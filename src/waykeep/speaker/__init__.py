"""The speaker, which writes instructions for paths, and back translation."""
