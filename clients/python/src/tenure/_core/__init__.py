"""Decides what to send and what to believe. It does no I/O and reads no clock: time is an argument, in seconds."""
