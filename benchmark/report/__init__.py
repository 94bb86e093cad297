"""Results as text, tables and self-contained HTML pages."""
