//! Walks over all keys: to purge the expired, and to list.
//!
//! Each new key pays for a look at several old ones, so the expired stay a fraction of the live. An
//! index of expiries would do it too, but cost every lock another page written.

use super::super::fault::Result;
use super::{Kind, Store, glob};

pub(super) const PER_NEW_KEY: i64 = 4;
pub(super) const BATCH: i64 = 128;

impl Store {
    pub(super) fn sweep(&mut self) -> Result<()> {
        if self.sweep_debt < BATCH {
            return Ok(());
        }
        let (count, now) = (std::mem::take(&mut self.sweep_debt), self.millis());
        let query = "SELECT name, expires, id FROM keys WHERE name >= (SELECT swept FROM meta) \
                     ORDER BY name LIMIT ?";
        let keys: Vec<(Vec<u8>, Option<i64>, i64)> = (self.db.prepare_cached(query)?)
            .query_map([count], |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        for (name, _, id) in keys.iter().filter(|key| key.1.is_some_and(|at| at < now)) {
            self.execute("DELETE FROM keys WHERE name = ?", [name])?;
            self.clear_items(*id)?;
        }
        let next = keys.get(count as usize - 1).map_or(&[][..], |key| &key.0);
        self.execute("UPDATE meta SET swept = ?1 WHERE swept != ?1", [next]).map(drop)
    }

    /// The live string keys that match the glob `pattern`.
    pub fn strings(&self, pattern: &[u8]) -> Result<Vec<Vec<u8>>> {
        let query = "SELECT name FROM keys WHERE kind = ?1 AND coalesce(expires, ?2) >= ?2";
        Ok((self.db.prepare_cached(query)?)
            .query_map((Kind::String as i64, self.millis()), |row| row.get::<_, Vec<u8>>(0))?
            .filter(|name| name.as_ref().map_or(true, |name| glob::matches(pattern, name)))
            .collect::<Result<_, _>>()?)
    }
}
