//! The manual's console sessions, typed as they stand.

use crate::support::Site;

/// Whether `line` is as `shown`, in which `…` stands for any text and a long number for any number.
fn is_as_shown(line: &str, shown: &str) -> bool {
    let blur = |text: &str| {
        let is_figure = |word: &str| word.len() > 3 && word.bytes().all(|b| b.is_ascii_digit());
        let mut words = text.split(' ').peekable();
        let mut blurred = Vec::new();
        while let Some(word) = words.next() {
            blurred.push(if is_figure(word) { "N" } else { word });
            if word == "pid" && words.next().is_some() {
                blurred.push("N");
            }
        }
        blurred.join(" ")
    };
    let (line, shown) = (blur(line), blur(shown));
    match shown.split_once('…') {
        Some((start, end)) => line.starts_with(start) && line.ends_with(end),
        None => line == shown,
    }
}

/// Runs a page's sessions in one shell. A `cat` shows a file that the reader is to write.
fn follow(page: &str) {
    let (site, mut script, mut shown) =
        (Site::new("local:locks.db"), "exec 2>&1\n".to_owned(), vec![]);
    for block in page.split("```console").skip(1).filter_map(|rest| rest.split("\n```").next()) {
        for step in block.split("\n$ ").skip(1) {
            let (command, output) = step.split_once('\n').unwrap_or((step, ""));
            if let Some(file) = command.strip_prefix("cat ") {
                site.write(file, output);
            } else {
                script += &format!("{command}\n");
                shown.extend(output.lines());
            }
        }
    }
    let printed = site.shell(&script).stdout;
    let is_same = printed.lines().zip(&shown).all(|(line, shown)| is_as_shown(line, shown));
    assert!(!shown.is_empty() && printed.lines().count() == shown.len() && is_same, "{printed}");
}

#[test]
fn each_session_prints_what_the_manual_shows() {
    follow(include_str!("../../../../docs/getting-started.md"));
    follow(include_str!("../../../../docs/scripts.md"));
    follow(include_str!("../../../../docs/sales.md"));
    follow(include_str!("../../../../docs/ledgers.md"));
}
