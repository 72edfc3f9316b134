CREATE TABLE sayso_records (
    id      TEXT NOT NULL UNIQUE,
    version INTEGER NOT NULL,
    events  INTEGER NOT NULL,
    state   TEXT NOT NULL,
    due     INTEGER,
    holder  TEXT NOT NULL,
    held    INTEGER NOT NULL,
    agent   TEXT NOT NULL,
    tool    TEXT NOT NULL,
    key     TEXT
) STRICT;
CREATE UNIQUE INDEX sayso_records_key ON sayso_records (key) WHERE key IS NOT NULL;
-- Threads and running calls change often, and are found by when they are due.
CREATE INDEX sayso_records_state ON sayso_records (state, id) WHERE id < 't' AND state <> 'running';
CREATE INDEX sayso_records_due ON sayso_records (state, due, id) WHERE due IS NOT NULL;
CREATE INDEX sayso_records_pending ON sayso_records (agent, due) WHERE state = 'pending';
CREATE INDEX sayso_records_agent ON sayso_records (agent, id) WHERE id < 'd';
CREATE INDEX sayso_records_tool ON sayso_records (tool, id) WHERE id < 'd';
CREATE INDEX sayso_records_agent_outcome ON sayso_records (agent, state, id) WHERE state IN ('denied', 'expired', 'cancelled', 'failed');
CREATE INDEX sayso_records_tool_outcome ON sayso_records (tool, state, id) WHERE state IN ('denied', 'expired', 'cancelled', 'failed');

CREATE TABLE sayso_events (
    seq     INTEGER PRIMARY KEY,
    subject TEXT NOT NULL,
    n       INTEGER NOT NULL,
    person  TEXT,
    body    BLOB NOT NULL,
    content BLOB
);
CREATE INDEX sayso_events_subject ON sayso_events (subject, n);
CREATE INDEX sayso_events_person ON sayso_events (person, subject) WHERE person IS NOT NULL;

CREATE TABLE sayso_marks (
    mark  TEXT NOT NULL,
    until INTEGER NOT NULL,
    id    TEXT NOT NULL,
    PRIMARY KEY (mark, until, id)
) STRICT, WITHOUT ROWID;

-- One row for each block of sealed events. The last is replaced until its block is full.
CREATE TABLE sayso_seals (
    block      INTEGER PRIMARY KEY,
    size       INTEGER NOT NULL,
    checkpoint TEXT NOT NULL,
    edge       BLOB NOT NULL,
    tags       BLOB NOT NULL
) STRICT;

-- In a backup: the approvals and grants that were usable when it was made.
CREATE TABLE sayso_restored (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
