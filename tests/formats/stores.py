import shutil
import sqlite3
from contextlib import closing

from remit.journal.schema import MIGRATIONS


def copy_of(folder, request, tmp_path):
    """A copy of a stored fixture, still in its own format. With `--postgres`, its rows are put there."""
    path = shutil.copytree(folder, tmp_path / "old") / "runs.db"
    if not request.config.getoption("--postgres"):
        return path
    url = request.getfixturevalue("postgres").fresh_store()
    load_into_postgres(path, url)
    return url


def load_into_postgres(path, url):
    import psycopg

    from remit.journal.postgres import _with_our_types

    with closing(sqlite3.connect(path)) as old, psycopg.connect(url) as new:
        [(version,)] = old.execute("PRAGMA user_version")
        new.execute("CREATE SCHEMA remit; SET search_path = remit")
        new.execute(f"CREATE TABLE format AS SELECT {version} AS version")
        for migration in MIGRATIONS[:version]:
            for statement in migration:
                new.execute(_with_our_types(statement))
        for table, sql in old.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall():
            with new.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in old.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
            if "num INTEGER PRIMARY KEY" in sql:
                new.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'num'), max(num)) FROM {table}")
