//! The items of collections. Every change here keeps the key's `size` right; the caller then puts
//! the key back.

use rusqlite::{OptionalExtension, Row, ToSql};

use super::super::fault::Result;
use super::{Key, Kind, Store};

pub(in super::super) struct Item {
    pub field: Vec<u8>,
    pub score: f64,
    pub value: Vec<u8>,
}

impl Item {
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let (field, score, value): (_, Option<f64>, _) = row.try_into()?;
        Ok(Self { field, score: score.unwrap_or_default(), value })
    }
}

/// Some of a collection's items, in order. Both ends are included.
#[derive(Clone, Copy)]
pub(in super::super) enum Span<'a> {
    All,
    From(&'a [u8]),
    Fields(&'a [u8], &'a [u8]),
    Scores(f64, f64),
}

impl Store {
    /// An empty collection, under no name yet.
    pub fn collection(&self, kind: Kind) -> Result<Key> {
        self.execute("UPDATE meta SET last_id = last_id + 1", [])?;
        let id = self.db.prepare_cached("SELECT last_id FROM meta")?.query_row([], |r| r.get(0))?;
        Ok(Key { kind, expires: None, size: 0, value: Vec::new(), id })
    }

    pub(super) fn clear_items(&self, id: i64) -> Result<()> {
        if id != 0 {
            self.execute("DELETE FROM items WHERE id = ?", [id])?;
        }
        Ok(())
    }

    pub fn item(&self, key: &Key, field: &[u8]) -> Result<Option<Item>> {
        let query = "SELECT field, score, value FROM items WHERE id = ? AND field = ?";
        Ok(self.db.prepare_cached(query)?.query_row((key.id, field), Item::read).optional()?)
    }

    /// Returns whether the field is new.
    pub fn set_item(
        &self,
        key: &mut Key,
        field: &[u8],
        score: Option<f64>,
        value: &[u8],
    ) -> Result<bool> {
        let row = (key.id, field, score, value);
        let is_new = self.execute("INSERT OR IGNORE INTO items VALUES (?, ?, ?, ?)", row)? > 0;
        if !is_new {
            self.execute(
                "UPDATE items SET score = ?3, value = ?4 WHERE id = ?1 AND field = ?2",
                row,
            )?;
        }
        key.size += i64::from(is_new);
        Ok(is_new)
    }

    /// Returns how many of the fields there were.
    pub fn remove_items(
        &self,
        key: &mut Key,
        fields: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<i64> {
        let before = key.size;
        for field in fields {
            let row = (key.id, field.as_ref());
            key.size -= self.execute("DELETE FROM items WHERE id = ? AND field = ?", row)? as i64;
        }
        Ok(before - key.size)
    }

    /// Up to `limit` items of the span, or all if that is negative, after `skip` of them.
    pub fn items(
        &self,
        key: &Key,
        span: Span<'_>,
        backwards: bool,
        skip: i64,
        limit: i64,
    ) -> Result<Vec<Item>> {
        let span = match span {
            Span::All if key.kind == Kind::SortedSet => Span::Scores(-f64::INFINITY, f64::INFINITY),
            span => span,
        };
        let way = if backwards { "DESC" } else { "ASC" };
        let (rest, ends): (_, [&dyn ToSql; 2]) = match &span {
            Span::All => ("value FROM items WHERE id = ?1 ORDER BY".into(), [&0, &0]),
            Span::From(low) => {
                ("value FROM items WHERE id = ?1 AND field >= ?2 ORDER BY".into(), [low, &0])
            }
            Span::Fields(low, high) => (
                "value FROM items WHERE id = ?1 AND field BETWEEN ?2 AND ?3 ORDER BY".into(),
                [low, high],
            ),
            Span::Scores(low, high) => (format!("x'' {RANKED} ORDER BY score {way},"), [low, high]),
        };
        // A bare parameter as the limit would have the statement compiled again for each value.
        let query = format!("SELECT field, score, {rest} field {way} LIMIT +?4 OFFSET +?5");
        Ok((self.db.prepare_cached(&query)?)
            .query_map((key.id, ends[0], ends[1], limit, skip), Item::read)?
            .collect::<Result<_, _>>()?)
    }

    /// The items from rank `first` to rank `last`, which both exist, read from the nearer end.
    pub fn ranks(&self, key: &Key, first: i64, last: i64) -> Result<Vec<Item>> {
        let after = key.size - 1 - last;
        let mut items =
            self.items(key, Span::All, after < first, first.min(after), last - first + 1)?;
        if after < first {
            items.reverse();
        }
        Ok(items)
    }

    pub fn count_scores(&self, key: &Key, low: f64, high: f64) -> Result<i64> {
        let mut query = self.db.prepare_cached(&format!("SELECT count(*) {RANKED}"))?;
        Ok(query.query_row((key.id, low, high), |row| row.get(0))?)
    }

    /// How many members of a sorted set come before this one.
    pub fn rank(&self, key: &Key, member: &Item) -> Result<i64> {
        let query = format!("SELECT count(*) {RANKED} AND (score < ?3 OR field < ?4)");
        let params = (key.id, -f64::INFINITY, member.score, &member.field);
        Ok(self.db.prepare_cached(&query)?.query_row(params, |row| row.get(0))?)
    }
}

const RANKED: &str = "FROM items INDEXED BY ranking WHERE id = ?1 AND score BETWEEN ?2 AND ?3";
