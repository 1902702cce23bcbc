"""Fences make a database refuse a holder that has been replaced, however long it was paused.

Each of the modules `psycopg`, `sqlalchemy` and `redis` needs the package of its name. They run the same SQL and Lua as
the fences of every other client, so holders in different languages fence each other out.
"""
