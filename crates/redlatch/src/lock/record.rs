//! A holder's text as the server stores it; `lua/include/holder.lua` describes the format.

use std::str::FromStr;

use super::token::{Fence, Token};
use crate::error::printable;

/// How a lock is held.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// By one holder.
    Exclusive,
    /// By any number of readers.
    Shared,
    /// As permits of a semaphore.
    Permits {
        /// The permits of one lease or, in a [`Status`](super::Status), of all of them.
        count: u32,
        /// The permits that exist.
        limit: u32,
    },
}

impl Mode {
    /// Its letter, permits and limit in a holder's text.
    fn fields(self) -> (u8, u32, u32) {
        match self {
            Self::Exclusive => (b'x', 1, 1),
            Self::Shared => (b'r', 1, 0),
            Self::Permits { count, limit } => (b's', count, limit),
        }
    }
}

/// `:PID:HOST:`, the part of a holder's text that all of a client's holders have in common.
pub(super) fn origin(pid: u32, host: &str) -> Box<[u8]> {
    format!(":{pid}:{}:", host.replace(':', "_")).into_bytes().into()
}

/// Writes a holder's text in stages. Each stage starts with the one before, and scripts that
/// compare only the start of the text are sent only that.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub token: Token,
    pub mode: Mode,
    pub edits: u32,
}

fn number(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

impl Head {
    pub fn through_mark(self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"rl1:");
        out.extend_from_slice(&self.token.digits());
        out.extend_from_slice(&[b':', self.mode.fields().0, b'-']);
    }

    pub fn through_edits(self, out: &mut Vec<u8>) {
        self.through_mark(out);
        number(out, self.edits);
        out.push(b':');
    }

    /// `about` is the [`origin`] and the label.
    pub fn through_label(self, out: &mut Vec<u8>, about: &[u8]) {
        let (_, permits, limit) = self.mode.fields();
        self.through_edits(out);
        number(out, permits);
        out.push(b'/');
        number(out, limit);
        out.extend_from_slice(about);
    }

    pub fn through_fence(self, out: &mut Vec<u8>, about: &[u8], fence: Fence) {
        self.through_label(out, about);
        out.push(b':');
        number(out, fence.0);
    }
}

/// A holder's text, or the marker of a lock with several holders, read back.
pub(super) struct Record<'a> {
    pub head: Head,
    /// Someone may be waiting.
    pub is_marked: bool,
    /// In a marker, the permits in use or the number of readers.
    pub permits: u32,
    pub pid: u32,
    pub host: &'a [u8],
    pub label: &'a [u8],
    pub fence: Fence,
}

fn parse<T: FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?.parse().ok()
}

impl<'a> Record<'a> {
    /// `None` if `text` is not ours. The scripts must judge the same, which the fuzzer checks.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let mut fields = text.strip_prefix(b"rl1:")?.splitn(6, |&b| b == b':');
        let token = Token::from_digits(str::from_utf8(fields.next()?).ok()?)?;
        let [letter, mark @ (b'-' | b'q'), edits @ ..] = fields.next()? else { return None };
        let (permits, limit) = str::from_utf8(fields.next()?).ok()?.split_once('/')?;
        let limit = limit.strip_suffix('!').unwrap_or(limit);
        let (permits, limit) = (parse(permits.as_bytes())?, parse(limit.as_bytes())?);
        let mode = match letter {
            b'x' => Mode::Exclusive,
            b'r' => Mode::Shared,
            b's' => Mode::Permits { count: permits, limit },
            _ => return None,
        };
        let (pid, host) = (parse(fields.next()?)?, fields.next()?);
        let mut rest = fields.next()?.rsplitn(2, |&b| b == b':');
        let (fence, label) = (Fence(parse(rest.next()?)?), rest.next()?);
        let head = Head { token, mode, edits: parse(edits)? };
        let record = Self { head, is_marked: *mark == b'q', permits, pid, host, label, fence };
        let has_first_fence =
            || host.is_empty() && parse(label).is_some_and(|it: u64| it <= fence.0);
        (fence.0 < 1 << 53 && (!record.is_marker() || has_first_fence())).then_some(record)
    }

    pub fn is_marker(&self) -> bool {
        self.head.token == Token(0)
    }
}

/// Who holds a lock with this value, to follow "is held by".
pub(super) fn describe(value: &[u8]) -> String {
    let Some(record) = Record::parse(value) else { return "another program".into() };
    match record.head.mode {
        _ if record.permits == 0 => "earlier waiters".into(),
        Mode::Permits { count, limit } => format!("others, with {count} of {limit} permits"),
        Mode::Shared if record.is_marker() && record.permits == 1 => "a reader".into(),
        Mode::Shared if record.is_marker() => format!("{} readers", record.permits),
        _ if record.label.is_empty() => format!("pid {} on {}", record.pid, printable(record.host)),
        _ => {
            let (host, label) = (printable(record.host), printable(record.label));
            format!("pid {} on {host} ({label})", record.pid)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_label_reads_back(label: Vec<u8>, token in 1u128.., fence in 0..1u64 << 53, edits: u32, count: u32) {
            let head = Head { token: Token(token), mode: Mode::Permits { count, limit: 7 }, edits };
            let mut text = Vec::new();
            head.through_fence(&mut text, &[&*origin(42, "a:b"), &label].concat(), Fence(fence));
            let record = Record::parse(&text).unwrap();
            prop_assert_eq!((record.head.token, record.head.mode), (head.token, head.mode));
            prop_assert_eq!((record.head.edits, record.fence, record.pid), (edits, Fence(fence), 42));
            prop_assert_eq!((record.host, record.label), (&b"a_b"[..], &label[..]));
        }

        #[test]
        fn a_damaged_value_is_described_without_control_characters(at in 0..60usize, byte: u8, cut in 0..70usize) {
            let mut text = format!("rl1:{}:x-0:1/1:7:host:\x1b[2J\n:99", "a".repeat(32)).into_bytes();
            text[at] = byte;
            text.truncate(cut);
            prop_assert!(!describe(&text).chars().any(char::is_control));
        }
    }
}
