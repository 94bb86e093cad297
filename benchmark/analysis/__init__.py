"""The computations behind `analyze`, `compare` and `power`. They return frozen results."""
