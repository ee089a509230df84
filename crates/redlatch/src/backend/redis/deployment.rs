//! The [`Backend`] over each way of finding the node for a call.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::Site;
use super::exchange::{Exchange, Outcome, Surroundings};
use super::gate::Closure;
use super::node::Node;
use super::single::Single;
use crate::backend::{Backend, Cursor, Failure, Page, Recovery, Request, Wakes};

pub(super) struct Deployment {
    pub site: Arc<Site>,
    pub name: String,
    pub node: Node,
}

impl Deployment {
    fn deadline(&self) -> Instant {
        Instant::now() + self.site.config.patience()
    }
}

impl Backend for Deployment {
    fn address(&self) -> &str {
        &self.name
    }

    fn has_slots(&self) -> bool {
        self.site.traits().slots
    }

    fn shard(&self, _: u16) -> usize {
        0
    }

    fn run<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Vec<Outcome>> {
        Box::pin(async move {
            let deadline = Instant::now() + request.patience;
            let calls: Vec<_> = request.calls.iter().collect();
            Exchange { node: &self.node, around: &Single, request, asking: false, deadline }
                .run(&calls)
                .await
        })
    }

    fn subscribe<'a>(&'a self, _: u16, channel: &'a [u8]) -> BoxFuture<'a, bool> {
        Box::pin(
            async move { !self.has_slots() && self.node.subscribe(channel, self.deadline()).await },
        )
    }

    fn is_final(&self, _: u16) -> bool {
        !self.site.client_keeps_gate()
            && match self.site.config.replicas {
                Some(count) => count == 0,
                None => self.node.replicas.lock().are_absent(),
            }
    }

    fn recovery(&self) -> BoxFuture<'_, Result<Option<Recovery>, Failure>> {
        Box::pin(async move {
            if self.site.config.grace.is_zero() {
                return Ok(None);
            }
            let deadline = self.deadline();
            let session = self.node.session(deadline).await?;
            let closure =
                self.node.read_gate(&session, Single.anchors(&self.node), deadline).await?;
            Ok(closure.and_then(Closure::left))
        })
    }

    fn scan<'a>(
        &'a self,
        cursor: Cursor,
        pattern: &'a [u8],
    ) -> BoxFuture<'a, Result<Page, Failure>> {
        Box::pin(async move {
            let (at, keys) = self.node.scan(cursor.at, pattern, self.deadline()).await?;
            Ok(Page { keys, next: (at != 0).then_some(Cursor { at, ..cursor }) })
        })
    }

    fn sibling(&self, wakes: Wakes) -> Arc<dyn Backend> {
        let site = Arc::new(Site { wakes, ..(*self.site).clone() });
        let node = Node::new(&site, self.node.address.clone());
        Arc::new(Self { site, name: self.name.clone(), node })
    }
}
