"""Paying for tasks on AWS: what a device offers, the budget, the ledger and the requests."""
