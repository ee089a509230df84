//! Splits a RESP2 or RESP3 stream into whole messages, keeping their exact bytes.

use std::io::{self, BufRead, Read};
use std::ops::Range;

#[derive(Default)]
pub(super) struct Frame {
    pub bytes: Vec<u8>,
    /// Where each bulk string lies in `bytes`, at any depth.
    pub strings: Vec<Range<usize>>,
}

impl Frame {
    pub fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let mut frame = Self::default();
        let mut missing = 1;
        while missing > 0 {
            missing -= 1;
            let start = frame.bytes.len();
            from.read_until(b'\n', &mut frame.bytes)?;
            let [kind, number @ .., b'\r', b'\n'] = &frame.bytes[start..] else {
                return Err(io::ErrorKind::UnexpectedEof.into());
            };
            // A null has the length -1, which does not parse.
            let size = str::from_utf8(number).ok().and_then(|text| text.parse::<usize>().ok());
            match (kind, size) {
                (b'*' | b'~' | b'>', Some(size)) => missing += size,
                (b'%', Some(size)) => missing += 2 * size,
                (b'$' | b'=' | b'!', Some(size)) => {
                    let start = frame.bytes.len();
                    if from.take(size as u64 + 2).read_to_end(&mut frame.bytes)? < size + 2 {
                        return Err(io::ErrorKind::UnexpectedEof.into());
                    }
                    frame.strings.push(start..start + size);
                }
                _ => {}
            }
        }
        Ok(frame)
    }

    /// The bulk string at `index`, or nothing.
    pub fn word(&self, index: usize) -> &[u8] {
        self.strings.get(index).map_or(&[], |range| &self.bytes[range.clone()])
    }

    pub fn words(&self) -> Vec<&[u8]> {
        (0..self.strings.len()).map(|index| self.word(index)).collect()
    }

    /// Whether the first bulk string is `name`, in either case.
    pub fn is(&self, name: &str) -> bool {
        self.word(0).eq_ignore_ascii_case(name.as_bytes())
    }

    /// Whether this asks for, or confirms, a change of subscriptions.
    pub fn is_subscription(&self) -> bool {
        let verbs = ["subscribe", "unsubscribe", "psubscribe", "punsubscribe", "ssubscribe"];
        verbs.into_iter().chain(["sunsubscribe"]).any(|verb| self.is(verb))
    }
}
