"""The scikit-learn interface: thin classes that read parameters and run the pipeline."""
