//! The figures of a process and of all that it forks, in memory that they share.
//!
//! It holds only atomics and takes no lock, so a worker that is killed at any point blocks no other.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::num::NonZeroUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use redlatch::metrics::SECONDS_BUCKETS;

const GROUPS: usize = 100;
/// More than that many groups can have.
const SERIES: usize = 8192;
const LONGEST_KEY: usize = 320;

pub struct Table {
    /// The hashes of the groups so far, in order.
    groups: [AtomicU64; GROUPS],
    /// The hashes of the series so far, in order.
    hashes: [AtomicU64; SERIES],
    series: [Series; SERIES],
}

pub struct Series {
    /// Zero until `key` is whole.
    length: AtomicUsize,
    key: [AtomicU8; LONGEST_KEY],
    /// A counter's value, or a histogram's sum in millionths.
    pub total: AtomicU64,
    /// A histogram's samples in each bucket, and then above them all.
    pub buckets: [AtomicU64; SECONDS_BUCKETS.len() + 1],
}

/// The place of `item` in `list`, where it is added if there is room.
fn place(list: &[AtomicU64], item: impl Hash) -> Option<usize> {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(item).max(1);
    list.iter().position(|entry| {
        entry.compare_exchange(0, hash, Relaxed, Relaxed).err().is_none_or(|other| other == hash)
    })
}

impl Table {
    /// Its pages take up memory only once they are used.
    #[allow(unsafe_code)]
    pub fn map() -> nix::Result<&'static Self> {
        const SIZE: NonZeroUsize = NonZeroUsize::new(size_of::<Table>()).unwrap();
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the mapping is new, aligned to a page and never unmapped, and its zeroes are
        // valid atomics.
        unsafe { Ok(mmap_anonymous(None, SIZE, access, MapFlags::MAP_SHARED)?.cast().as_ref()) }
    }

    /// Whether `group` is among the first, counting those of all processes.
    pub fn admits(&self, group: &str) -> bool {
        place(&self.groups, group).is_some()
    }

    /// The series with this key, unless there is no room for it.
    pub fn series(&self, key: &str) -> Option<&Series> {
        let series = &self.series[place(&self.hashes, key)?];
        // Everyone writes the same bytes, in case the first was killed halfway.
        let room = series.key.get(..key.len())?;
        room.iter().zip(key.bytes()).for_each(|(cell, byte)| cell.store(byte, Relaxed));
        series.length.store(key.len(), Release);
        Some(series)
    }

    pub fn all(&self) -> impl Iterator<Item = (String, &Series)> {
        let used = self.hashes.iter().take_while(|hash| hash.load(Relaxed) != 0).count();
        self.series[..used].iter().filter_map(|series| {
            let key = series.key.get(..series.length.load(Acquire)).filter(|it| !it.is_empty())?;
            let key = String::from_utf8(key.iter().map(|byte| byte.load(Relaxed)).collect());
            Some((key.ok()?, series))
        })
    }
}
