//! What a grant needs under Redlock beyond a majority's yes.

use std::sync::Arc;

use super::grant::Grant;
use super::site::{Bid, Proof, Refusal, Site, Vote};
use super::token::Fence;
use crate::backend::{Failure, Fate};
use crate::client::Core;

/// One Redlock attempt.
pub(super) async fn ask_majority(core: &Core, grant: &Arc<Grant>, bid: &Bid) -> Vote {
    let take = |site: Arc<Site>| {
        let (grant, bid) = (grant.clone(), bid.clone());
        async move { site.take(&grant, &bid).await }
    };
    sealed(core, grant, core.lane.vote(true, take).await?).await
}

/// Under Redlock a grant counts once a majority also has its fence, so that any later majority
/// includes a server that will give a greater one.
pub(super) async fn sealed(core: &Core, grant: &Arc<Grant>, vote: Result<Proof, Refusal>) -> Vote {
    if let (Ok(proof), None) = (&vote, core.lane.single()) {
        seal(core, grant, proof.fence).await?;
    }
    Ok(vote)
}

pub(super) async fn seal(core: &Core, grant: &Arc<Grant>, fence: Fence) -> Result<(), Failure> {
    let step = |site: Arc<Site>| {
        let grant = grant.clone();
        async move { site.seal(&grant, fence).await }
    };
    let lapsed =
        |_| Failure::new(Fate::Unconfirmed, "the grant lapsed before its fence was stored");
    core.lane.vote(false, step).await?.map(drop).map_err(lapsed)
}
