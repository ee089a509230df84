//! Looking at locks and changing them without holding them.

use std::sync::Arc;

use super::answer::{Answer, Denial};
use super::grant::Name;
use super::ops;
use super::request::no_semaphores;
use super::sight::describe;
use super::site::Site;
use super::status::{State, Status, commonest};
use super::token::Token;
use crate::backend::{Failure, persist};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::host::Moment;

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
    ///
    /// # Cancel safety
    ///
    /// It only reads.
    pub async fn status(&self, name: impl AsRef<[u8]>) -> Result<Status> {
        let (name, lane) = (self.name(name.as_ref())?, &self.core().lane);
        let step = |site: Arc<Site>| {
            let name = name.clone();
            async move { describe(&site, name).await }
        };
        let views = persist(self.deadline(), || lane.gather(step)).await;
        Ok(commonest(views.map_err(|failure| lane.unavailable(failure))?))
    }

    /// Whether `token` holds the lock now. It changes nothing.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for a bad name; [`Error::Unavailable`] or [`Error::Refused`].
    ///
    /// # Cancel safety
    ///
    /// It only reads.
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
    ///
    /// # Cancel safety
    ///
    /// If dropped, the holders that it saw may or may not be broken; later ones never are.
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
    ///
    /// # Cancel safety
    ///
    /// If dropped, the limit is the old one or the new.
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
