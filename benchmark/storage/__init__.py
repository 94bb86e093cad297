"""The SQLite store of a run, its migrations, and its summaries as data frames."""
