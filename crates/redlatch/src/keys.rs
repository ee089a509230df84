//! Where things are stored.
//!
//! A lock lives at `<prefix><name>`. Everything else lives under `<prefix>redlatch:{<tag>}:`, where
//! the tag hashes to the slot of the key that it serves. No name can reach those keys.

use std::sync::Arc;

use crc::{CRC_16_XMODEM, Crc, Table};
use memchr::memchr;

use crate::error::{Error, Result};

/// The longest name, label or id, in bytes.
pub(crate) const MAX_NAME: usize = 1024;
pub(crate) const SLOTS: u16 = 16384;

static CRC: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_XMODEM);

const RESERVED: &[u8] = b"redlatch:{";
/// Goes before a name that starts with [`RESERVED`]. No tag is empty, so no side key starts so.
const ESCAPE: &[u8] = b"redlatch:{}";

/// Refuses text that is empty or too long; `what` is as in "a lock's name".
pub(crate) fn check_name(what: &str, name: &[u8]) -> Result<()> {
    match name.len() {
        0 => Err(Error::Invalid(format!("{what} must not be empty"))),
        1..=MAX_NAME => Ok(()),
        n => Err(Error::Invalid(format!("{what} is {n} bytes long; the limit is {MAX_NAME}"))),
    }
}

/// The cluster slot of `key`.
pub(crate) fn slot(key: &[u8]) -> u16 {
    CRC.checksum(hash_tag(key).unwrap_or(key)) % SLOTS
}

pub(crate) fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[memchr(b'{', key)? + 1..];
    Some(&rest[..memchr(b'}', rest)?]).filter(|tag| !tag.is_empty())
}

/// The first string of four lower-case letters, in alphabetical order, that hashes to `slot`.
///
/// A CRC is linear, so each first half leaves one checksum that the second half must have.
fn tag(slot: u16) -> [u8; 4] {
    const HALVES: u16 = 26 * 26;
    const fn half(number: u16) -> [u8; 2] {
        [b'a' + (number / 26) as u8, b'a' + (number % 26) as u8]
    }
    /// The slot of each half with two zeros after it.
    static FIRSTS: [u16; HALVES as usize] = {
        let (mut slots, mut number) = ([0; HALVES as usize], 0);
        while number < HALVES {
            let [a, b] = half(number);
            (slots[number as usize], number) = (CRC.checksum(&[a, b, 0, 0]) % SLOTS, number + 1);
        }
        slots
    };
    /// For each slot, the first half that hashes to it alone, or zeros.
    static SECONDS: [[u8; 2]; SLOTS as usize] = {
        let (mut halves, mut number) = ([[0; 2]; SLOTS as usize], HALVES);
        while number > 0 {
            number -= 1;
            halves[(CRC.checksum(&half(number)) % SLOTS) as usize] = half(number);
        }
        halves
    };
    let tags = (0..).zip(&FIRSTS).map(|(n, first)| (half(n), SECONDS[usize::from(first ^ slot)]));
    let mut whole = tags.filter(|(_, second)| second[0] != 0);
    whole.next().map(|([a, b], [c, d])| [a, b, c, d]).expect("every slot has a tag")
}

/// Builds the keys and channels under one prefix.
#[derive(Debug, Clone)]
pub(crate) struct Keys {
    prefix: Arc<[u8]>,
}

impl Keys {
    pub fn new(prefix: &[u8]) -> Self {
        Self { prefix: prefix.into() }
    }

    pub fn prefix(&self) -> &[u8] {
        &self.prefix
    }

    /// The key of the lock called `name`.
    pub fn lock(&self, name: &[u8]) -> Vec<u8> {
        let escape = if name.starts_with(RESERVED) { ESCAPE } else { b"" };
        [&self.prefix, escape, name].concat()
    }

    /// The name of the lock at `key`, or `None` if `key` is no lock's key.
    pub fn name<'a>(&self, key: &'a [u8]) -> Option<&'a [u8]> {
        let rest = key.strip_prefix(&*self.prefix)?;
        if rest.starts_with(RESERVED) { rest.strip_prefix(ESCAPE) } else { Some(rest) }
    }

    /// The side key of one `kind` for `name`, in `slot`.
    pub fn side(&self, slot: u16, kind: &str, name: &[u8]) -> Vec<u8> {
        [&self.prefix, RESERVED, &tag(slot), b"}:", kind.as_bytes(), b":", name].concat()
    }

    /// The record of the whole server or, where slots are enforced, of one slot.
    pub fn record(&self, slot: Option<u16>) -> Vec<u8> {
        let tag = slot.map_or(*b"main", tag);
        [&self.prefix, RESERVED, &tag, b"}:server"].concat()
    }

    /// A pub/sub channel. It starts with the prefix, so one ACL pattern covers them all.
    pub fn channel(&self, name: &str) -> Vec<u8> {
        [&self.prefix, &b"redlatch:"[..], name.as_bytes()].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_match_the_cluster_specification() {
        assert_eq!(slot(b"123456789"), 0x31C3);
        assert_eq!(slot(b"x{123456789}y{z}"), 0x31C3);
        assert_ne!(slot(b"{}123456789"), 0x31C3);
    }

    #[test]
    fn a_side_key_is_in_the_slot_asked_for_whatever_the_name() {
        let keys = Keys::new(b"app:");
        for wanted in 0..SLOTS {
            assert_eq!(slot(&keys.side(wanted, "queue", b"}{odd}{")), wanted);
        }
    }

    #[test]
    fn a_slots_tag_is_the_first_in_alphabetical_order() {
        let mut seen = vec![false; SLOTS.into()];
        for n in 0..26u32.pow(4) {
            let letters = [n / 17576, n / 676 % 26, n / 26 % 26, n % 26].map(|d| b'a' + d as u8);
            if !std::mem::replace(&mut seen[usize::from(slot(&letters))], true) {
                assert_eq!(tag(slot(&letters)), letters);
            }
        }
    }

    #[test]
    fn no_name_reaches_a_side_key() {
        let keys = Keys::new(b"app:");
        for side in [keys.record(None), keys.side(7, "queue", b"x"), b"app:redlatch:{}x".to_vec()] {
            let name = &side[4..];
            assert_ne!(keys.lock(name), side);
            assert_eq!(keys.name(&keys.lock(name)), Some(name));
        }
        assert_eq!(keys.name(&keys.record(None)), None);
    }
}
