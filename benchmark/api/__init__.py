"""The public functions, and the result classes that write and display themselves."""
