-- One row. Times are in microseconds of the store's clock.
CREATE TABLE meta (
  boot TEXT NOT NULL,         -- the boot that `origin` belongs to
  origin INTEGER NOT NULL,    -- the store's time when that boot's monotonic clock read zero
  horizon INTEGER NOT NULL,   -- later than every time given out
  forgot INTEGER NOT NULL,    -- when it took the place of a store that was in use
  last_id INTEGER NOT NULL,
  swept BLOB NOT NULL         -- the key after which the search for expired ones goes on
);
INSERT INTO meta VALUES ('', 0, 0, 0, 0, x'');

CREATE TABLE keys (
  name BLOB PRIMARY KEY,
  kind INTEGER NOT NULL,
  expires INTEGER,            -- in milliseconds
  id INTEGER NOT NULL,        -- of a collection's items
  size INTEGER NOT NULL,      -- how many there are
  value BLOB NOT NULL         -- a string, or a stream's last id
) WITHOUT ROWID;

-- A field is a hash's field, a set's member, a list's position or a stream's id.
CREATE TABLE items (
  id INTEGER,
  field BLOB,
  score REAL,
  value BLOB NOT NULL,
  PRIMARY KEY (id, field)
) WITHOUT ROWID;
CREATE INDEX ranking ON items (id, score, field) WHERE score IS NOT NULL;

CREATE TABLE subscribers (pipe INTEGER PRIMARY KEY, channel BLOB NOT NULL);
CREATE INDEX channels ON subscribers (channel);
