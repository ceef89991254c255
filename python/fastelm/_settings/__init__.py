"""Checks of single parameters, and the device, threads and memory that a call may use."""
