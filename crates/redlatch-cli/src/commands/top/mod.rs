//! `redlatch top`: a live view of the locks. A slow server never holds up the keyboard.

mod reading;
mod screen;
mod terminal;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::pin::pin;
use std::time::Duration;

use crossterm::event::{Event, EventStream};
use futures_util::{StreamExt, stream};
use redlatch::internal::inspect::{Inspector, Survey};

use self::reading::Reader;
use self::screen::Screen;
use self::terminal::Terminal;
use crate::backend::Backend;
use crate::exit::{Exit, Outcome};
use crate::job::signals::Signals;
use crate::output::print;

#[derive(clap::Args)]
pub struct Top {
    /// The names to follow, as a glob with *, ? and [a-z]
    #[arg(default_value = "*")]
    pattern: OsString,

    /// The time between readings; 100ms at least
    #[arg(long, value_name = "DUR", default_value = "1s", value_parser = redlatch::internal::parse_duration)]
    every: Duration,

    /// The most keys that one reading scans; the next goes on from there
    #[arg(long, value_name = "N", default_value_t = 20_000)]
    scan: u32,
}

impl Top {
    pub async fn execute(self, backend: &Backend) -> Outcome {
        if self.every < Duration::from_millis(100) {
            return Err(Exit::usage("--every must be 100ms at least"));
        }
        let config = backend.config()?;
        let survey = Survey::new(config.clone(), self.pattern.as_bytes(), self.scan)?;
        let mut reader = Reader::new(Inspector::new(config)?, survey);
        let mut screen = Screen::new(reader.read().await);
        if let Some(problem) =
            screen.reading.locks.problem.clone().filter(|_| screen.reading.is_blind())
        {
            return Err(problem.into());
        } else if !io::stdout().is_terminal() {
            return print(screen.plain().join("\n"));
        }
        let mut readings = pin!(stream::unfold(reader, async |mut reader| {
            tokio::time::sleep(self.every).await;
            Some((reader.read().await, reader))
        }));
        let (mut signals, terminal) = (Signals::ending()?, Terminal::enter()?);
        let mut events = EventStream::new();
        loop {
            terminal.draw(|rows| screen.lines(rows))?;
            tokio::select! {
                signal = signals.next() => return Err(Exit::Signal(signal)),
                Some(reading) = readings.next() => screen.reading = reading,
                event = events.next() => match event.transpose()? {
                    Some(Event::Key(key)) if screen.press(key).is_break() => return Ok(()),
                    Some(_) => {}
                    None => return Ok(()),
                },
            }
        }
    }
}
