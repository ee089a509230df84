//! The two numbers that go with a grant.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;

/// The secret that proves who holds a lease: whoever has it can resume, extend or release it.
///
/// It is written as 32 hexadecimal digits. `Debug` hides them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(pub(super) u128);

impl Token {
    pub(super) fn digits(self) -> [u8; 32] {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.0.to_be_bytes(), &mut digits).expect("16 bytes make 32 digits");
        digits
    }

    pub(super) fn from_digits(digits: &str) -> Option<Self> {
        hex::FromHex::from_hex(digits).ok().map(u128::from_be_bytes).map(Self)
    }
}

impl FromStr for Token {
    type Err = Error;

    /// White space and a byte-order mark around the digits are ignored.
    fn from_str(text: &str) -> Result<Self, Error> {
        Self::from_digits(text.trim_start_matches('\u{feff}').trim())
            .ok_or_else(|| Error::Invalid("a lease's token is 32 hexadecimal digits".into()))
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

/// A number greater than that of every earlier grant of the same name.
///
/// Have the protected resource refuse any fence lower than one that it has seen: that turns away a
/// holder that was paused past its lease. Fences are below 2^53, so they fit a signed 64-bit column
/// and a JSON number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fence(pub(super) u64);

impl Fence {
    /// The number.
    pub fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Fence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_reads_back_as_saved_in_a_file() {
        let token = Token(0x0123_4567_89ab_cdef_0000_0000_0000_00ff);
        assert_eq!(token.digits(), token.to_string().as_bytes());
        let saved = format!("\u{feff}{}\r\n", token.to_string().to_uppercase());
        assert_eq!(saved.parse::<Token>().unwrap(), token);
    }

    #[test]
    fn anything_else_is_refused_without_being_quoted() {
        for text in ["", "abc123", &format!("+{}", "a".repeat(31)), &"a".repeat(33)] {
            let message = text.parse::<Token>().unwrap_err().to_string();
            assert_eq!(message, "a lease's token is 32 hexadecimal digits");
        }
    }
}
