//! Finds locks by scanning, since they have no index.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{try_join, try_join_all};

use super::grant::Name;
use super::sight::{self, Glance, Sight};
use super::site::Site;
use super::status::{self, State, Status};
use crate::backend::{Cursor, Failure, persist};
use crate::client::Client;
use crate::error::Result;
use crate::host::Moment;
use crate::keys::{self, Keys};

impl Client {
    /// The locks that Redlatch clients hold and whose names match the glob `pattern`, by name.
    ///
    /// It scans the server in small steps, so a lock taken or released meanwhile may be missed.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid) for an empty pattern;
    /// [`Error::Unavailable`](crate::Error::Unavailable) or [`Error::Refused`](crate::Error::Refused).
    ///
    /// # Cancel safety
    ///
    /// It only reads.
    pub async fn list(&self, pattern: impl AsRef<[u8]>) -> Result<Vec<Status>> {
        keys::check_name("a pattern", pattern.as_ref())?;
        let (lane, config) = (&self.core().lane, &self.core().config);
        let pattern: Arc<[u8]> = key_pattern(&config.keys, pattern.as_ref()).into();
        let lists = lane.gather(|site| find(site, pattern.clone(), config.timeout)).await;
        let lists = lists.map_err(|failure| lane.unavailable(failure))?;

        let (servers, mut by_name) = (lists.len(), BTreeMap::<_, Vec<_>>::new());
        for (name, status) in lists.into_iter().flatten() {
            by_name.entry(name).or_default().push(status);
        }
        let agreed = by_name.into_values().map(|mut views| {
            views.resize_with(servers, Status::free);
            status::commonest(views)
        });
        Ok(agreed.filter(|status| matches!(status.state, State::Held(_))).collect())
    }

    /// One step of a scan of the server at place `server`, for names that match `pattern`.
    #[cfg(feature = "internal")]
    pub(crate) async fn scan_locks(
        &self,
        server: usize,
        cursor: Cursor,
        pattern: &[u8],
        with_foreign: bool,
    ) -> Result<(Vec<Vec<u8>>, Option<Cursor>)> {
        let (lane, config) = (&self.core().lane, &self.core().config);
        let (site, pattern) = (&lane.sites[server], key_pattern(&config.keys, pattern));
        let step = async {
            let (mut names, next) = scan(site, cursor, &pattern, config.patience()).await?;
            if !with_foreign {
                let mut sights = glance(site, &names, config.patience()).await?.into_iter();
                names.retain(|_| !matches!(sights.next(), Some(Sight::NoLock)));
            }
            Ok((names.iter().map(|name| name.bytes().to_vec()).collect(), next))
        };
        step.await.map_err(|failure| lane.unavailable(failure))
    }
}

/// The prefix is matched as it is, whatever it holds.
fn key_pattern(keys: &Keys, pattern: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::new();
    for &byte in keys.prefix() {
        if b"*?[]\\".contains(&byte) {
            escaped.push(b'\\');
        }
        escaped.push(byte);
    }
    escaped.extend_from_slice(&keys.lock(pattern)[keys.prefix().len()..]);
    escaped
}

/// One server's locks whose keys match `pattern`, by name. A cluster's nodes are scanned together,
/// and the keys of one step are looked at during the next.
async fn find(
    site: Arc<Site>,
    pattern: Arc<[u8]>,
    timeout: Duration,
) -> Result<BTreeMap<Vec<u8>, Status>, Failure> {
    let (site, pattern, nodes) = (&*site, &*pattern, site.batcher.backend.shards());
    let on_node = |node| async move {
        let (mut found, mut names) = (Vec::new(), Vec::new());
        let mut next = Some(Cursor { node, at: 0 });
        while let Some(cursor) = next {
            let (step, seen) =
                (scan(site, cursor, pattern, timeout), describe(site, names, timeout));
            let (step, seen) = try_join(step, seen).await?;
            found.extend(seen);
            // The last also takes any node that has joined since they were counted.
            (names, next) = (step.0, step.1.filter(|next| next.node == node || node + 1 == nodes));
        }
        found.extend(describe(site, names, timeout).await?);
        Ok::<_, Failure>(found)
    };
    let found = try_join_all((0..nodes).map(on_node)).await?.into_iter().flatten();
    Ok(found.map(|status| (status.name.clone(), status)).collect())
}

/// The names in one step of a scan, and the cursor for the next unless it was the last.
async fn scan(
    site: &Site,
    cursor: Cursor,
    pattern: &[u8],
    timeout: Duration,
) -> Result<(Vec<Name>, Option<Cursor>), Failure> {
    let (keys, backend) = (&site.context.keys, &site.batcher.backend);
    let page = persist(Moment::now() + timeout, || backend.scan(cursor, pattern)).await?;
    let names = page.keys.iter().filter_map(|key| Name::new(keys, keys.name(key)?).ok());
    Ok((names.collect(), page.next))
}

async fn glance(site: &Site, names: &[Name], timeout: Duration) -> Result<Vec<Sight>, Failure> {
    let mut sights = Vec::with_capacity(names.len());
    // The embedded engine gives all its keys in one step, which may be more than can wait together.
    for names in names.chunks(4096) {
        let all = || try_join_all(names.iter().map(|it| site.send(Glance { name: it.clone() })));
        let answers = persist(Moment::now() + timeout, all).await?;
        sights.extend(answers.into_iter().map(|it| it.answer));
    }
    Ok(sights)
}

/// Those of `names` that are locks.
async fn describe(
    site: &Site,
    names: Vec<Name>,
    timeout: Duration,
) -> Result<Vec<Status>, Failure> {
    let (mut found, mut crowded) = (Vec::new(), Vec::new());
    for (sight, name) in glance(site, &names, timeout).await?.into_iter().zip(names) {
        match sight {
            Sight::NoLock => {}
            Sight::Alone(status) => found.push(Status { name: name.bytes().into(), ..*status }),
            Sight::Crowded => crowded.push(name),
        }
    }
    // A few at a time, which keeps each stretch of the server's time short.
    for names in crowded.chunks(64) {
        let all = || try_join_all(names.iter().map(|name| sight::describe(site, name.clone())));
        found.extend(persist(Moment::now() + timeout, all).await?);
    }
    Ok(found)
}
