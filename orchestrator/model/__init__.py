"""Frozen values, events, errors and protocols that every other part shares."""
