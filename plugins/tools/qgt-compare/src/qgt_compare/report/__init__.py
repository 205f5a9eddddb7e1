"""A comparison as a folder of HTML, JSON and CSV."""
