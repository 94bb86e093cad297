"""Studies: which methods run on which scenarios. The built-in ones are TOML files here."""
