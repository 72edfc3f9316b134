CREATE TABLE sayso_records (
    id      text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL,
    events  bigint NOT NULL,
    state   text COLLATE "C" NOT NULL,
    due     bigint,
    holder  text NOT NULL,
    held    bigint NOT NULL,
    agent   text COLLATE "C" NOT NULL,
    tool    text COLLATE "C" NOT NULL,
    key     text COLLATE "C"
);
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
    seq     bigint PRIMARY KEY,
    subject text COLLATE "C" NOT NULL,
    n       bigint NOT NULL,
    person  text COLLATE "C",
    body    bytea NOT NULL,
    content bytea
);
CREATE INDEX sayso_events_subject ON sayso_events (subject, n);
CREATE INDEX sayso_events_person ON sayso_events (person, subject) WHERE person IS NOT NULL;

-- One row, locked by each commit, so that events are numbered in commit order with no gaps.
CREATE TABLE sayso_head (one boolean PRIMARY KEY DEFAULT true CHECK (one), seq bigint NOT NULL);
INSERT INTO sayso_head (seq) VALUES (0);

CREATE TABLE sayso_marks (
    mark  text COLLATE "C" NOT NULL,
    until bigint NOT NULL,
    id    text COLLATE "C" NOT NULL,
    PRIMARY KEY (mark, until, id)
);

-- One row for each block of sealed events. The last is replaced until its block is full.
CREATE TABLE sayso_seals (
    block      bigint PRIMARY KEY,
    size       bigint NOT NULL,
    checkpoint text NOT NULL,
    edge       bytea NOT NULL,
    tags       bytea NOT NULL
);

-- In a restored dump: the approvals and grants that were usable when it was made.
-- It is empty until then, since restoring a dump is what refreshes a materialized view.
CREATE MATERIALIZED VIEW sayso_restored AS SELECT id FROM sayso_records WHERE state IN ('approved', 'grant.active');
CREATE INDEX sayso_restored_id ON sayso_restored (id);
