"""From a file or a data frame to `Data`: readers, parsing, encoding and leakage checks."""
