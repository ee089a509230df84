//! Looking at locks and changing them without holding them.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, future, stream};

use super::answer::{Answer, Denial};
use super::grant::Name;
use super::ops;
use super::request::no_semaphores;
use super::site::Site;
use super::status::{Describe, State, Status};
use super::token::Token;
use crate::backend::{Cursor, Failure, persist};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::host::Moment;
use crate::keys::{self, Keys};

/// Locks described at once by `list`, which keeps each stretch of server time short.
const AT_ONCE: usize = 64;

impl Client {
    fn name(&self, name: &[u8]) -> Result<Name> {
        Name::new(&self.core().config.keys, name)
    }

    fn deadline(&self) -> Moment {
        Moment::now() + self.core().config.timeout
    }

    /// Who holds the lock, for how long, and how many wait. It changes nothing.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for a bad name; [`Error::Unavailable`] or [`Error::Refused`].
    pub async fn status(&self, name: impl AsRef<[u8]>) -> Result<Status> {
        let (name, lane) = (self.name(name.as_ref())?, &self.core().lane);
        let step = |site: Arc<Site>| {
            let name = name.clone();
            async move { describe(&site, name).await }
        };
        let views = persist(self.deadline(), || lane.gather(step)).await;
        let mut views = views.map_err(|failure| lane.unavailable(failure))?;
        // Under Redlock, the view that most servers share.
        let likeness = |view: &Status| match view.state {
            State::Held(crate::Mode::Exclusive) => {
                (view.state, view.holders.first().map(|it| it.token))
            }
            state => (state, None),
        };
        let support =
            |&i: &usize| views.iter().filter(|view| likeness(view) == likeness(&views[i])).count();
        let commonest = (0..views.len()).max_by_key(support).unwrap_or_default();
        Ok(views.swap_remove(commonest))
    }

    /// The locks that Redlatch clients hold and whose names match the glob `pattern`, by name.
    ///
    /// It scans the server in small steps, so a lock taken or released meanwhile may be missed.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for an empty pattern; [`Error::Unavailable`] or [`Error::Refused`].
    pub async fn list(&self, pattern: impl AsRef<[u8]>) -> Result<Vec<Status>> {
        keys::check_name("a pattern", pattern.as_ref())?;
        let core = self.core();
        let pattern: Arc<[u8]> = key_pattern(&core.config.keys, pattern.as_ref()).into();
        let step = |site| find_locks(site, pattern.clone(), core.config.timeout);
        let found =
            core.lane.gather(step).await.map_err(|failure| core.lane.unavailable(failure))?;
        let names: BTreeSet<Vec<u8>> = found.into_iter().flatten().collect();
        let all = stream::iter(names).map(|name| self.status(name)).buffered(AT_ONCE);
        all.try_filter(|status| future::ready(matches!(status.state, State::Held(_))))
            .try_collect()
            .await
    }

    /// One step of a scan of the server at place `server`, for names that match `pattern`.
    pub(crate) async fn scan_locks(
        &self,
        server: usize,
        cursor: Cursor,
        pattern: &[u8],
        with_foreign: bool,
    ) -> Result<(Vec<Vec<u8>>, Option<Cursor>)> {
        let (lane, config) = (&self.core().lane, &self.core().config);
        let (pattern, until) =
            (key_pattern(&config.keys, pattern), Moment::now() + config.patience());
        let step = scan_step(&lane.sites[server], cursor, &pattern, with_foreign, until).await;
        step.map_err(|failure| lane.unavailable(failure))
    }

    /// Whether `token` holds the lock now. It changes nothing.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for a bad name; [`Error::Unavailable`] or [`Error::Refused`].
    pub async fn holds(&self, name: impl AsRef<[u8]>, token: Token) -> Result<bool> {
        let (name, lane) = (self.name(name.as_ref())?, &self.core().lane);
        let step = |site: Arc<Site>| {
            let name = name.clone();
            async move { site.check(&name, token).await }
        };
        let vote = persist(self.deadline(), || lane.vote(false, step)).await;
        Ok(vote.map_err(|failure| lane.unavailable(failure))?.is_ok())
    }

    /// Ends every lease on the lock, tells its holders, and hands it to the next waiter. It gives
    /// the lock as it was, or `None` if it was free.
    ///
    /// The old holder learns of this a moment after the new one is granted, so only the fence keeps
    /// their work apart. With `value`, the key must have exactly that value; another program's key
    /// is deleted only so.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the key is another program's or has another value, and then nothing
    /// changed; [`Error::Unavailable`], [`Error::Unknown`] or [`Error::Refused`].
    pub async fn break_lock(
        &self,
        name: impl AsRef<[u8]>,
        value: Option<&[u8]>,
    ) -> Result<Option<Status>> {
        let (name, lane, until) = (self.name(name.as_ref())?, &self.core().lane, self.deadline());
        let value: Option<Arc<[u8]>> = value.map(Arc::from);
        let step = |site| force(site, name.clone(), value.clone(), until);
        let answers = lane.gather(step).await.map_err(|failure| lane.error(failure))?;
        let is_refused = answers.iter().any(|(answer, _)| {
            matches!(answer, Answer::Denied { denial: Denial::Busy { .. }, .. })
        });
        if let Some((_, was)) =
            answers.into_iter().find(|(answer, _)| matches!(answer, Answer::Released))
        {
            Ok(Some(was))
        } else if is_refused {
            let name = name.printable();
            Err(Error::Invalid(match value {
                Some(_) => {
                    format!("\"{name}\" does not have the value given, so it was left alone")
                }
                None => format!(
                    "\"{name}\" was not written by Redlatch, so it was left alone; give its exact \
                     value to delete it"
                ),
            }))
        } else {
            Ok(None)
        }
    }

    /// Changes the limit of a semaphore that is in use; new callers must then give this limit.
    ///
    /// Holders keep their permits, even above a lower limit, and waiters keep their places. The
    /// limit is stored only while permits are held: `false` means that none is, and the next caller
    /// sets it.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for a limit of 0; [`Error::Unavailable`], [`Error::Unknown`] or
    /// [`Error::Refused`].
    pub async fn resize(&self, name: impl AsRef<[u8]>, limit: u32) -> Result<bool> {
        let (name, lane, until) = (self.name(name.as_ref())?, &self.core().lane, self.deadline());
        let site = lane.single().ok_or_else(no_semaphores)?;
        if limit == 0 {
            return Err(Error::Invalid("a semaphore's limit must be at least 1, not 0".into()));
        }
        let mut seen = 0;
        loop {
            let resize =
                || ops::Resize { context: site.context.clone(), name: name.clone(), seen, limit };
            let answered = persist(until, || site.send(resize())).await;
            match answered.map_err(|failure| lane.error(failure))?.answer {
                Answer::Denied { denial: Denial::Limit(current), .. } => seen = current,
                answer => return Ok(matches!(answer, Answer::Held)),
            }
        }
    }
}

async fn describe(site: &Site, name: Name) -> Result<Status, Failure> {
    let bytes = name.bytes().to_vec();
    let status = site.send(Describe { context: site.context.clone(), name }).await?.answer;
    Ok(Status { name: bytes, ..status })
}

/// Breaks the holders that it sees first, and no later ones, however often it has to send.
async fn force(
    site: Arc<Site>,
    name: Name,
    value: Option<Arc<[u8]>>,
    until: Moment,
) -> Result<(Answer, Status), Failure> {
    let status = persist(until, || describe(&site, name.clone())).await?;
    let (context, seen) = (&site.context, status.fence);
    let op =
        || ops::Break { context: context.clone(), name: name.clone(), seen, value: value.clone() };
    Ok(match persist(until, || site.send(op())).await?.answer {
        // What it saw has gone, perhaps by an attempt whose answer was lost.
        Answer::Denied { denial: Denial::Gone, .. } if status.state != State::Free => {
            (Answer::Released, status)
        }
        answer => (answer, status),
    })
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

/// The names of one server's locks whose keys match `pattern`.
async fn find_locks(
    site: Arc<Site>,
    pattern: Arc<[u8]>,
    timeout: std::time::Duration,
) -> Result<Vec<Vec<u8>>, Failure> {
    let (mut found, mut next) = (Vec::new(), Some(Cursor::default()));
    while let Some(cursor) = next {
        let names;
        (names, next) = scan_step(&site, cursor, &pattern, false, Moment::now() + timeout).await?;
        found.extend(names);
    }
    Ok(found)
}

/// One step of [`find_locks`], and the cursor for the next unless it was the last.
async fn scan_step(
    site: &Site,
    cursor: Cursor,
    pattern: &[u8],
    with_foreign: bool,
    until: Moment,
) -> Result<(Vec<Vec<u8>>, Option<Cursor>), Failure> {
    let keys = &site.context.keys;
    let page = persist(until, || site.batcher.backend.scan(cursor, pattern)).await?;
    let names = page.keys.iter().filter_map(|key| Name::new(keys, keys.name(key)?).ok());
    let mut names: Vec<Name> = names.collect();
    if !with_foreign {
        let sift = || {
            future::try_join_all(
                names.iter().map(|name| site.send(ops::Sift { name: name.clone() })),
            )
        };
        let mut answers = persist(until, sift).await?.into_iter();
        names.retain(|_| answers.next().is_some_and(|it| matches!(it.answer, Answer::Held)));
    }
    Ok((names.iter().map(|name| name.bytes().to_vec()).collect(), page.next))
}
