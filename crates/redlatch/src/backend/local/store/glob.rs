//! Redis's key patterns, over bytes: `*`, `?`, `[a-z]`, `[^a]` and `\`.

pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    // Only the latest star ever needs to take more, so the time is at worst quadratic.
    let mut star: Option<(&[u8], &[u8])> = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, star) = (rest, Some((rest, text)));
            continue;
        }
        let Some((&byte, after)) = text.split_first() else { return pattern.is_empty() };
        match (step(pattern, byte), star) {
            (Some(rest), _) => (pattern, text) = (rest, after),
            (None, Some((rest, [_, later @ ..]))) => {
                (pattern, text, star) = (rest, later, Some((rest, later)));
            }
            (None, _) => return false,
        }
    }
}

/// The rest of the pattern, if its first element takes `byte`.
fn step(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (taken, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', rest @ ..] => {
            let (found, rest) = class(rest, byte);
            (!found, rest)
        }
        [b'[', rest @ ..] => class(rest, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    taken.then_some(rest)
}

fn class(mut pattern: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (a, b, rest) = match pattern {
            [] => return (found, pattern),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', only, rest @ ..] => (only, only, rest),
            [a, b'-', b, rest @ ..] => (a, b, rest),
            [only, rest @ ..] => (only, only, rest),
        };
        found |= (a.min(b)..=a.max(b)).contains(&&byte);
        pattern = rest;
    }
}
