"""The GPU backend. It is imported only when it is asked for, and when it can run."""
