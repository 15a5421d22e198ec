"""The SQL history, on SQLite or PostgreSQL. Start with `schema`, which says what each table is for.

`db` opens a database and runs transactions. `write` adds a snapshot, `views` and `read` turn the tables into
hours and costs, and `retention` prunes them. `admin` works on a database as a whole.
"""
