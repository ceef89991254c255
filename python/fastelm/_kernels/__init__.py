"""The functions of `fastelm.kernels`: each checks its arguments, then runs a pipeline stage."""
