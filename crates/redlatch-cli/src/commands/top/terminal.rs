//! Takes the terminal over, and gives it back as it was however `top` ends.

use std::io::{self, Write};

use crossterm::style::{PrintStyledContent, Stylize};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use unicode_width::UnicodeWidthStr;

use super::screen::{Line, Tone};
use crate::view;

pub struct Terminal(());

impl Terminal {
    pub fn enter() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let entered = Self(());
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )?;
        Ok(entered)
    }

    /// Draws the lines that `lines` gives for the present number of rows, in one write.
    pub fn draw(&self, lines: impl FnOnce(usize) -> Vec<Line>) -> io::Result<()> {
        let ((columns, rows), mut frame) = (terminal::size()?, Vec::new());
        let columns = usize::from(columns);
        for (row, (tone, text)) in (0..rows).zip(lines(rows.into())) {
            let text = view::clip(&text, columns);
            let styled = match tone {
                Tone::Plain => text.stylize(),
                Tone::Title => text.bold(),
                Tone::Heading => {
                    format!("{text}{:1$}", "", columns.saturating_sub(text.width())).reverse()
                }
                Tone::Slow => text.dark_yellow(),
                Tone::Bad => text.dark_red(),
                Tone::Hint => text.dim(),
            };
            let clear = Clear(ClearType::CurrentLine);
            queue!(frame, cursor::MoveTo(0, row), clear, PrintStyledContent(styled))?;
        }
        io::stdout().write_all(&frame)?;
        io::stdout().flush()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = execute!(
            io::stdout(),
            cursor::Show,
            terminal::EnableLineWrap,
            terminal::LeaveAlternateScreen
        );
        let _ = terminal::disable_raw_mode();
    }
}
