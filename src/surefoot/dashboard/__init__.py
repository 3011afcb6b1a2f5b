"""The dashboard's pages, and the report as one HTML file."""
