"""Molecules: SMILES tables and SDF through RDKit, and XYZ."""
