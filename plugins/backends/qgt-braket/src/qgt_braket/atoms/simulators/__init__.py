"""Shots of a schedule on this machine: without noise by Braket, with noise by qgt."""
