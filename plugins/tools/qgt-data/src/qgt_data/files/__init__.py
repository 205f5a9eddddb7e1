"""Bytes and text: folders, archives, downloads, tables and the numbers in their cells."""
