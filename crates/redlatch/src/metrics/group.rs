//! Turns names, of which there is no end, into a bounded set of labels.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use metrics::Counter;
use parking_lot::Mutex;

use super::chain::Chain;
use super::lock::Handles;

/// The most bytes of a name that its group can have.
const LONGEST: usize = 64;
const BUCKETS: usize = 128;

/// How names become the `group` label.
///
/// A group is a name's leading segments, without its last, up to the first word that looks like an
/// id: one that starts with a digit, or has a digit and more than three characters.
///
/// ```
/// let grouping = redlatch::metrics::Grouping::default();
/// assert_eq!(grouping.group(b"order:payment:123"), "order:payment");
/// assert_eq!(grouping.group(b"user:42:profile"), "user");
/// assert_eq!(grouping.group(b"s3-upload-7f3a"), "s3-upload");
/// assert_eq!(grouping.group(b"backup"), "backup");
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grouping {
    /// The most segments, between colons, that a group has; 2 by default.
    pub segments: usize,
    /// The most groups; 100 by default. Names beyond them count as [`OTHER`](Self::OTHER).
    pub limit: usize,
}

impl Default for Grouping {
    fn default() -> Self {
        Self { segments: 2, limit: 100 }
    }
}

impl Grouping {
    /// The group of names that have none of their own.
    pub const OTHER: &str = "other";

    /// The group of `name`, whatever the limit. Quotes, backslashes, control characters and bytes
    /// that are not UTF-8 become U+FFFD, so no exporter has anything to escape.
    pub fn group(&self, name: &[u8]) -> String {
        label(self.stem(name))
    }

    fn stem<'a>(&self, name: &'a [u8]) -> &'a [u8] {
        let name = &name[..name.len().min(LONGEST)];
        // Where the words so far end, and where they did at the last colon.
        let (mut end, mut settled, mut colons) = (0, 0, 0);
        let mut start = 0;
        for word in name.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()) {
            let telling = if word.len() > 3 { word } else { word.get(..1).unwrap_or(word) };
            if colons >= self.segments {
                return &name[..settled];
            } else if telling.iter().any(u8::is_ascii_digit) {
                let has_more = name[start..].contains(&b':');
                return &name[..if colons == 0 || has_more { end } else { settled }];
            }
            start += word.len();
            if !word.is_empty() {
                end = start;
            }
            if name.get(start) == Some(&b':') {
                (settled, colons) = (start, colons + 1);
            }
            start += 1;
        }
        if colons == 0 { name } else { &name[..settled] }
    }
}

fn label(stem: &[u8]) -> String {
    if stem.is_empty() {
        return Grouping::OTHER.into();
    }
    let is_unsafe = |c: char| c.is_control() || matches!(c, '"' | '\\');
    String::from_utf8_lossy(stem).replace(is_unsafe, "\u{fffd}")
}

/// One group's handles, each registered when it is first needed.
pub(super) struct Group {
    pub label: String,
    pub answers: Chain<[&'static str; 3], Counter>,
    locks: OnceLock<Handles>,
}

impl Group {
    fn new(stem: &[u8]) -> Self {
        Self { label: label(stem), answers: Chain::default(), locks: OnceLock::new() }
    }

    pub fn locks(&self) -> &Handles {
        self.locks.get_or_init(|| Handles::new(&self.label))
    }
}

pub(super) struct Groups {
    grouping: Grouping,
    buckets: [Chain<Box<[u8]>, Group>; BUCKETS],
    other: Group,
    count: AtomicUsize,
    adding: Mutex<()>,
}

impl Groups {
    pub fn new(grouping: Grouping) -> Self {
        let (buckets, (count, adding)) =
            (std::array::from_fn(|_| Chain::default()), Default::default());
        Self { grouping, buckets, other: Group::new(b""), count, adding }
    }

    pub fn of(&self, name: &[u8]) -> &Group {
        let stem = self.grouping.stem(name);
        let hash = stem.iter().fold(0u8, |hash, &byte| hash.rotate_left(3).wrapping_add(byte));
        let bucket = &self.buckets[usize::from(hash) % BUCKETS];
        // Read first, so that the group that filled the table is found below.
        let is_full = || self.count.load(Ordering::Acquire) >= self.grouping.limit;
        let (was_full, is_wanted) = (is_full(), |known: &_| stem == Box::as_ref(known));
        match bucket.find(is_wanted) {
            Some(group) => return group,
            None if was_full || stem.is_empty() => return &self.other,
            None => {}
        }
        let _adding = self.adding.lock();
        bucket.find(is_wanted).unwrap_or_else(|| {
            if is_full() {
                return &self.other;
            }
            let group = bucket.find_or_add(is_wanted, || (stem.into(), Group::new(stem)));
            self.count.fetch_add(1, Ordering::Release);
            group
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_leaves_out_what_varies() {
        for (segments, name, group) in [
            (2, "user:alice", "user"),
            (2, "user:alice-7", "user"),
            (2, "a:b:c:d", "a:b"),
            (3, "a:b:c:d", "a:b:c"),
            (1, "a:b:c:d", "a"),
            (0, "backup", "other"),
            (2, "tenant:eu-17:report", "tenant:eu"),
            (2, "{order:7}:state", "{order"),
            (2, "v2:jobs:e3b0c442-98fc", "v2:jobs"),
            (2, "e3b0c442-98fc-1c14", "other"),
            (2, "订单:支付:1", "订单:支付"),
            (2, "a\"\\\n:b", "a\u{fffd}\u{fffd}\u{fffd}"),
        ] {
            assert_eq!(Grouping { segments, limit: 1 }.group(name.as_bytes()), group, "{name}");
        }
        assert_eq!(Grouping::default().group(&[b'x'; 1024]).len(), LONGEST);
    }

    #[test]
    fn names_past_the_limit_share_one_group_and_earlier_ones_keep_theirs() {
        let groups = Groups::new(Grouping { segments: 2, limit: 2 });
        let labels = ["a:1", "7", "b:1", "c:1", "a:2"].map(|it| &groups.of(it.as_bytes()).label);
        assert_eq!(labels, ["a", "other", "b", "other", "a"]);
    }
}
