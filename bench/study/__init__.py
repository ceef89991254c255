"""The two papers' experiments. From the `bench` folder: ``python -m study --help``."""
