"""Drives the core on an event loop. The blocking client and the asyncio one both run this."""
