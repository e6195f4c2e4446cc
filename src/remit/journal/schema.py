"""The tables. A migration is a list of statements that takes the format one version forward."""

from remit.errors import StoreError

MIGRATIONS: list[list[str]] = [
    [
        # `wake_at` is when the run can next move. A decision sets it, which also signals a live owner.
        """CREATE TABLE runs (
            num INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, workflow TEXT NOT NULL, version TEXT NOT NULL,
            fingerprint TEXT NOT NULL, status TEXT NOT NULL, owner TEXT, wake_at REAL,
            cancelling INTEGER NOT NULL DEFAULT 0, created_at REAL NOT NULL, updated_at REAL NOT NULL,
            summary TEXT NOT NULL, context TEXT NOT NULL, subject TEXT,
            crashes INTEGER NOT NULL DEFAULT 0, relay_at REAL, ticket TEXT NOT NULL DEFAULT '',
            ticketed INTEGER NOT NULL DEFAULT 0)""",
        # The outbox: `relay_at` is when Temporal is due to hear that the run has news, and NULL once it has.
        "CREATE INDEX runs_by_relay ON runs (relay_at) WHERE relay_at IS NOT NULL",
        "CREATE INDEX runs_by_subject ON runs (subject) WHERE subject IS NOT NULL",
        "CREATE INDEX runs_by_owner ON runs (owner) WHERE owner IS NOT NULL",
        "CREATE INDEX runs_by_wake ON runs (wake_at) WHERE wake_at IS NOT NULL",
        "CREATE INDEX runs_by_status ON runs (status, num)",
        "CREATE INDEX runs_by_workflow ON runs (workflow, num)",
        # One row holds the events of one commit as a JSON array, and `seq` is that of the last.
        """CREATE TABLE events (
            run INTEGER NOT NULL, seq INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, seq))""",
        # `notify_at` is when `on_request` is next due to hear of it, and NULL once it has.
        """CREATE TABLE requests (
            num INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, run INTEGER NOT NULL, call TEXT NOT NULL,
            state TEXT NOT NULL, body TEXT NOT NULL, decision TEXT, audience TEXT NOT NULL,
            notify_at REAL, tries INTEGER NOT NULL DEFAULT 0, UNIQUE (run, call))""",
        "CREATE INDEX requests_open ON requests (num, audience) WHERE state = 'open'",
        "CREATE INDEX requests_due ON requests (notify_at) WHERE state = 'open' AND notify_at IS NOT NULL",
        """CREATE TABLE locks (
            name TEXT PRIMARY KEY, run INTEGER NOT NULL, holder TEXT NOT NULL, started INTEGER NOT NULL)""",
        "CREATE INDEX locks_by_run ON locks (run)",
        """CREATE TABLE memories (
            subject TEXT NOT NULL, key TEXT NOT NULL, expires_at REAL, body TEXT NOT NULL,
            PRIMARY KEY (subject, key))""",
        # `spent` includes what calls in flight have reserved, and `holds` says which part that is.
        """CREATE TABLE pools (
            name TEXT NOT NULL, period TEXT NOT NULL, subject TEXT NOT NULL, spent TEXT NOT NULL,
            holds TEXT NOT NULL, PRIMARY KEY (name, period, subject))""",
        # The hashed ids of runs that were erased or pruned.
        "CREATE TABLE tombstones (id TEXT PRIMARY KEY)",
    ],
    [
        # `lacks_code` is set once a worker has said that it does not have the run's workflow. Format 1's
        # code cannot read a row with a column that it does not know, so it can claim no run from here on.
        "ALTER TABLE runs ADD COLUMN lacks_code INTEGER NOT NULL DEFAULT 0",
        # A run that was ready when it last changed is ready still, whatever the clock says now.
        "CREATE INDEX runs_ready ON runs (wake_at) WHERE wake_at <= updated_at",
        # The ledger. A row outlives its run, without the columns that can be NULL other than `once`.
        """CREATE TABLE writes (
            num INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, run_id TEXT, subject TEXT, tool TEXT NOT NULL,
            state TEXT NOT NULL, at REAL NOT NULL, approved_by TEXT NOT NULL, once TEXT, call_key TEXT,
            amount TEXT, arguments TEXT, result TEXT, exact_result TEXT)""",
        "CREATE UNIQUE INDEX writes_once ON writes (once) WHERE once IS NOT NULL AND state <> 'not_done'",
        "CREATE INDEX writes_by_time ON writes (at, num)",
        "CREATE INDEX writes_by_tool ON writes (tool, at, num, amount)",
        "CREATE INDEX writes_by_run ON writes (run_id, at, num) WHERE run_id IS NOT NULL",
        "CREATE INDEX writes_by_subject ON writes (subject, at, num) WHERE subject IS NOT NULL",
        "CREATE INDEX writes_by_state ON writes (state, at, num) WHERE state <> 'done'",
        # One row for each model call. `seq` is that of its result, and `line` is a `spend.Line` as JSON.
        # `summed` is 1 once the row is counted in `spend_days`.
        """CREATE TABLE spend (
            summed INTEGER NOT NULL, run INTEGER NOT NULL, seq INTEGER NOT NULL, at REAL NOT NULL,
            line TEXT NOT NULL,
            usd TEXT, overrun_usd TEXT, input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,
            cache_read_tokens INTEGER NOT NULL, cache_write_tokens INTEGER NOT NULL,
            model_calls INTEGER NOT NULL, estimated_calls INTEGER NOT NULL, unpriced_calls INTEGER NOT NULL,
            overrun_tokens INTEGER NOT NULL, PRIMARY KEY (summed, run, seq)) WITHOUT ROWID""",
        """CREATE TABLE spend_days (
            num INTEGER PRIMARY KEY, day INTEGER NOT NULL, line TEXT NOT NULL, usage TEXT NOT NULL)""",
        "CREATE INDEX spend_days_by_day ON spend_days (day, line)",
        # With the time in it, runs are counted by date from this index alone.
        "DROP INDEX runs_by_workflow",
        "CREATE INDEX runs_by_workflow ON runs (workflow, num, created_at)",
        # What each write counts for under each cap. `key` is a hash, and `label` is the key as it was given.
        # `owner` is set while a check holds the amount for a write that has not started.
        """CREATE TABLE cap_uses (
            run INTEGER NOT NULL, write_id TEXT NOT NULL, cap TEXT NOT NULL, key TEXT NOT NULL,
            amount TEXT NOT NULL, at REAL NOT NULL, label TEXT, owner TEXT,
            PRIMARY KEY (run, write_id, cap)) WITHOUT ROWID""",
        "CREATE INDEX cap_uses_by_time ON cap_uses (cap, key, at, amount)",
        """CREATE TABLE cap_totals (
            cap TEXT NOT NULL, key TEXT NOT NULL, used TEXT NOT NULL, since REAL NOT NULL,
            terms TEXT NOT NULL, PRIMARY KEY (cap, key)) WITHOUT ROWID""",
        # Whoever changes a total first locks this table's one row.
        "CREATE TABLE cap_turn AS SELECT 1 AS turn",
        # See `large.py`.
        "CREATE TABLE large (hash TEXT PRIMARY KEY, body TEXT NOT NULL)",
        """CREATE TABLE large_uses (
            run INTEGER NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (run, hash)) WITHOUT ROWID""",
        "CREATE INDEX large_uses_by_hash ON large_uses (hash)",
        # `key` and `id` are hashes. `body` is NULL once a wait has claimed the event.
        """CREATE TABLE outside_events (
            num INTEGER PRIMARY KEY, key TEXT NOT NULL, id TEXT UNIQUE, at REAL NOT NULL, body TEXT)""",
        "CREATE INDEX outside_events_unclaimed ON outside_events (key, num) WHERE body IS NOT NULL",
        "CREATE INDEX outside_events_by_time ON outside_events (at)",
        # A run's call that waits for an outside event. `answer` is NULL until one comes or it is too late.
        """CREATE TABLE waits (
            num INTEGER PRIMARY KEY, run INTEGER NOT NULL, call TEXT NOT NULL, key TEXT NOT NULL,
            deadline REAL, event INTEGER, answer TEXT, UNIQUE (run, call))""",
        "CREATE INDEX waits_open ON waits (key, num) WHERE answer IS NULL",
        # See `chat_line.py` and `chat_entries.py`. `in_line` is set while a run waits for its turn.
        "ALTER TABLE runs ADD COLUMN chat TEXT",
        "ALTER TABLE runs ADD COLUMN in_line INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE runs ADD COLUMN takes_turns INTEGER NOT NULL DEFAULT 1",
        """CREATE INDEX runs_by_chat ON runs (chat, num)
            WHERE chat IS NOT NULL AND status IN ('running', 'waiting')""",
        """CREATE TABLE chats (
            num INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, subject TEXT, position INTEGER NOT NULL,
            floor INTEGER, taken_by TEXT, spent TEXT NOT NULL, latest INTEGER, updated_at REAL NOT NULL)""",
        "CREATE INDEX chats_by_subject ON chats (subject) WHERE subject IS NOT NULL",
        """CREATE TABLE chat_entries (
            chat INTEGER NOT NULL, seq INTEGER NOT NULL, run INTEGER, kind TEXT NOT NULL, key TEXT,
            closed INTEGER, at REAL NOT NULL, body TEXT NOT NULL, PRIMARY KEY (chat, seq))""",
        "CREATE INDEX chat_entries_by_kind ON chat_entries (chat, kind, seq)",
        "CREATE INDEX chat_entries_open ON chat_entries (chat, closed) WHERE closed IS NOT NULL",
        "CREATE INDEX chat_entries_by_key ON chat_entries (chat, key) WHERE key IS NOT NULL",
        # See `inbox.py`.
        "ALTER TABLE requests ADD COLUMN kind TEXT",
        "ALTER TABLE requests ADD COLUMN due REAL",
        "ALTER TABLE requests ADD COLUMN words TEXT",
        "ALTER TABLE requests ADD COLUMN decided_at REAL",
        "CREATE INDEX requests_by_urgency ON requests (due, num, audience, kind) WHERE state = 'open'",
        """CREATE INDEX requests_decided ON requests (decided_at, num, audience, kind)
            WHERE state = 'decided'""",
        "CREATE INDEX requests_by_audience ON requests (audience, run)",
        # See `staff_actions.py`. Each is about a run or a chat.
        """CREATE TABLE staff_actions (
            num INTEGER PRIMARY KEY, run INTEGER, chat INTEGER, kind TEXT NOT NULL, name TEXT NOT NULL,
            at REAL NOT NULL)""",
        "CREATE INDEX staff_actions_by_place ON staff_actions (run, chat)",
        # The console's sign-ins that were ended before they lapsed.
        "CREATE TABLE sign_outs (id TEXT PRIMARY KEY, until REAL NOT NULL) WITHOUT ROWID",
    ],
]

VERSION = len(MIGRATIONS)

TABLES = {
    "runs": "num",
    "events": "run, seq",
    "requests": "num",
    "locks": "name",
    "memories": "subject, key",
    "pools": "name, period, subject",
    "tombstones": "id",
    "writes": "num",
    "spend": "summed, run, seq",
    "spend_days": "num",
    "cap_uses": "run, write_id, cap",
    "cap_totals": "cap, key",
    "large": "hash",
    "large_uses": "run, hash",
    "outside_events": "num",
    "waits": "num",
    "chats": "num",
    "chat_entries": "chat, seq",
    "staff_actions": "num",
    "sign_outs": "id",
}
"""Each table that holds data, with its key."""


def too_new(store: str, version: int) -> StoreError:
    return StoreError(
        f"The store {store} is from a newer version of Remit: its format is {version}, "
        f"and this version reads up to {VERSION}. Upgrade Remit."
    )
