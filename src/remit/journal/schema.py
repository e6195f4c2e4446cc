"""The tables. A migration is a list of statements that takes the format one version forward."""

MIGRATIONS: list[list[str]] = [
    [
        # `wake_at` is when the run can next move. A decision sets it, which also signals a live owner.
        """CREATE TABLE runs (
            num INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, workflow TEXT NOT NULL, version TEXT NOT NULL,
            fingerprint TEXT NOT NULL, status TEXT NOT NULL, owner TEXT, wake_at REAL,
            cancelling INTEGER NOT NULL DEFAULT 0, created_at REAL NOT NULL, updated_at REAL NOT NULL,
            summary TEXT NOT NULL, context TEXT NOT NULL, subject TEXT)""",
        "CREATE INDEX runs_by_subject ON runs (subject) WHERE subject IS NOT NULL",
        "CREATE INDEX runs_by_owner ON runs (owner) WHERE owner IS NOT NULL",
        "CREATE INDEX runs_by_wake ON runs (wake_at) WHERE wake_at IS NOT NULL",
        "CREATE INDEX runs_by_status ON runs (status, num)",
        # One row holds the events of one commit as a JSON array, and `seq` is that of the last.
        """CREATE TABLE events (
            run INTEGER NOT NULL, seq INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, seq))""",
        """CREATE TABLE requests (
            num INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, run INTEGER NOT NULL, call TEXT NOT NULL,
            state TEXT NOT NULL, body TEXT NOT NULL, decision TEXT, UNIQUE (run, call))""",
        "CREATE INDEX requests_open ON requests (num) WHERE state = 'open'",
        """CREATE TABLE locks (
            name TEXT PRIMARY KEY, run INTEGER NOT NULL, holder TEXT NOT NULL, started INTEGER NOT NULL)""",
        "CREATE INDEX locks_by_run ON locks (run)",
        """CREATE TABLE memories (
            subject TEXT NOT NULL, key TEXT NOT NULL, expires_at REAL, body TEXT NOT NULL,
            PRIMARY KEY (subject, key))""",
    ],
]

VERSION = len(MIGRATIONS)
