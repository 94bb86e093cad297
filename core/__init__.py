"""The contracts that all layers share: data, fits, options, errors, seeds and files."""
