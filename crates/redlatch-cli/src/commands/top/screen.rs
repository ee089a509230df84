//! What `top` shows, and what its keys do. It does no I/O, and its lines hold no control character.

use std::cmp::Reverse;
use std::ops::ControlFlow;
use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use redlatch::Status;
use redlatch::internal::inspect::Node;
use redlatch::internal::printable;

use super::reading::Reading;
use crate::view;

/// A lock whose first waiter has waited this long stands out.
const SLOW: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Title,
    Heading,
    Slow,
    Bad,
    Hint,
}

pub type Line = (Tone, String);

#[derive(Clone, Copy)]
enum Order {
    Wait,
    Name,
    Left,
}

pub struct Screen {
    pub reading: Reading,
    filter: String,
    is_typing: bool,
    order: Order,
    /// The locks that are scrolled off the top, and how many fit.
    skipped: usize,
    page: usize,
}

impl Screen {
    pub fn new(reading: Reading) -> Self {
        Self {
            reading,
            filter: String::new(),
            is_typing: false,
            order: Order::Wait,
            skipped: 0,
            page: 1,
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Char('c') if is_control => return ControlFlow::Break(()),
            KeyCode::Char(_) if is_control => {}
            KeyCode::Esc => (self.filter, self.is_typing) = (String::new(), false),
            KeyCode::Enter => self.is_typing = false,
            KeyCode::Backspace if self.is_typing => drop(self.filter.pop()),
            KeyCode::Char(typed) if self.is_typing => self.filter.push(typed),
            KeyCode::Char('q') => return ControlFlow::Break(()),
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('s') => {
                self.order = match self.order {
                    Order::Wait => Order::Name,
                    Order::Name => Order::Left,
                    Order::Left => Order::Wait,
                }
            }
            KeyCode::Down | KeyCode::Char('j') => self.skipped += 1,
            KeyCode::Up | KeyCode::Char('k') => self.skipped = self.skipped.saturating_sub(1),
            KeyCode::PageDown => self.skipped += self.page,
            KeyCode::PageUp => self.skipped = self.skipped.saturating_sub(self.page),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// Everything, for a pipe or a file.
    pub fn plain(&self) -> Vec<String> {
        let lines = self.header(usize::MAX).into_iter().chain(locks(&self.shown()));
        lines.map(|(_, text)| text).collect()
    }

    /// The lines of a terminal with this many `rows`.
    pub fn lines(&mut self, rows: usize) -> Vec<Line> {
        let mut lines = self.header((rows / 4).max(1));
        let (page, count) = (rows.saturating_sub(lines.len() + 2).max(1), self.shown().len());
        (self.page, self.skipped) = (page, self.skipped.min(count.saturating_sub(page)));
        let visible = self.skipped..count.min(self.skipped + page);
        lines.extend(locks(&self.shown()[visible.clone()]));
        lines.resize(rows.saturating_sub(1), (Tone::Plain, String::new()));

        let filter = printable(self.filter.as_bytes());
        let order = ["wait", "name", "time left"][self.order as usize];
        let first = count.min(visible.start + 1);
        let keys = match (self.is_typing, &*filter) {
            (true, _) => format!("/{filter}_   Enter keeps it   Esc clears it"),
            (false, "") => format!("/ filter   s sort ({order})   ↑↓ scroll   q quit"),
            (false, _) => format!("/{filter} (Esc clears)   s sort ({order})   ↑↓ scroll   q quit"),
        };
        lines.push((Tone::Hint, format!("{first}-{} of {count}   {keys}", visible.end)));
        lines
    }

    fn shown(&self) -> Vec<&Status> {
        let filter = self.filter.to_lowercase();
        let has = |text: String| text.to_lowercase().contains(&filter);
        let is_wanted = |lock: &&Status| {
            has(printable(&lock.name)) || lock.holders.iter().map(view::holder).any(has)
        };
        let mut shown: Vec<_> = self.reading.locks.held.iter().filter(is_wanted).collect();
        match self.order {
            Order::Wait => shown.sort_by_key(|lock| Reverse((lock.longest_wait, lock.waiters))),
            Order::Name => {}
            Order::Left => shown.sort_by_key(|lock| lock.remaining.unwrap_or(Duration::MAX)),
        }
        shown
    }

    /// The totals, what is wrong, and up to `most` servers.
    fn header(&self, most: usize) -> Vec<Line> {
        let Reading { nodes, unlisted, locks } = &self.reading;
        let waiters: u64 = locks.held.iter().map(|lock| lock.waiters).sum();
        let mut title = format!("Locks: {}   Waiters: {waiters}", locks.held.len());
        if let Some(longest) =
            locks.held.iter().map(|it| it.longest_wait).max().filter(|_| waiters > 0)
        {
            title += &format!("   Longest wait: {}", view::time(longest));
        }
        match locks.horizon {
            _ if locks.is_complete => {}
            Some(horizon) => {
                title += &format!("   (may lack locks under {} old)", view::time(horizon))
            }
            None => title += "   (not every lock has been seen)",
        }
        let mut lines = vec![(Tone::Title, title)];
        let problem = unlisted.as_ref().or(locks.problem.as_ref());
        lines.extend(problem.map(|problem| (Tone::Bad, problem.to_string())));
        lines.push((Tone::Plain, String::new()));
        if nodes.is_empty() {
            return lines;
        }
        let mut nodes: Vec<_> = nodes.iter().collect();
        nodes.sort_by_key(|(node, _)| (node.outage.is_none(), !node.is_primary));
        let hidden = nodes.len().saturating_sub(most);
        nodes.truncate(most);
        let heading = [
            "SERVER",
            "ROLE",
            "SCRIPTS/S",
            "IN SCRIPTS",
            "COMMANDS/S",
            "EVICTED/S",
            "CLIENTS",
            "MEMORY",
        ];
        let table = view::table(heading, nodes.iter().map(|(node, rates)| node_row(node, *rates)));
        let tone = |node: &Node| if node.outage.is_some() { Tone::Bad } else { Tone::Plain };
        let tones = nodes.iter().map(|(node, _)| tone(node));
        lines.extend([Tone::Heading].into_iter().chain(tones).zip(table));
        lines.push((
            Tone::Hint,
            if hidden > 0 { format!("and {hidden} more") } else { String::new() },
        ));
        lines
    }
}

fn node_row(node: &Node, rates: Option<[f64; 4]>) -> [String; 8] {
    let role = match (&node.outage, node.is_primary) {
        (Some(_), _) => "down",
        (None, true) => "primary",
        (None, false) => "replica",
    };
    let figure = |value: Option<f64>, unit| value.map_or("-".into(), |it| format!("{it:.0}{unit}"));
    [
        node.address.clone(),
        role.into(),
        figure(rates.map(|rates| rates[0]), ""),
        figure(rates.map(|rates| rates[1] * 100.0), "%"),
        figure(rates.map(|rates| rates[2]), ""),
        figure(rates.map(|rates| rates[3]), ""),
        figure(node.number("connected_clients"), ""),
        figure(node.number("used_memory").map(|bytes| bytes / f64::from(1 << 20)), "MB"),
    ]
}

fn locks(locks: &[&Status]) -> Vec<Line> {
    let row = |lock: &&Status| {
        let [name, state, left, waiters, holder] = view::row(lock);
        let wait = if lock.waiters > 0 { view::time(lock.longest_wait) } else { "-".into() };
        [view::clip(&name, view::WIDEST_COLUMN), state, left, waiters, wait, holder]
    };
    let heading = ["NAME", "STATE", "LEFT", "WAITERS", "WAITED", "HOLDER"];
    let tones =
        locks.iter().map(|it| if it.longest_wait >= SLOW { Tone::Slow } else { Tone::Plain });
    let table = view::table(heading, locks.iter().map(row));
    [Tone::Heading].into_iter().chain(tones).zip(table).collect()
}
