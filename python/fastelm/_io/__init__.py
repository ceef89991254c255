"""Models to and from files. Nothing in the pipeline imports this."""
