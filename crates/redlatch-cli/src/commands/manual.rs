//! `redlatch completions` and `redlatch man`, both made from the command's own definition.

use std::path::PathBuf;

use clap::CommandFactory;

use crate::Cli;
use crate::exit::{Exit, Outcome, SYSTEM};
use crate::output::print;

#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn execute(self) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "redlatch", &mut script);
        print(String::from_utf8_lossy(&script).trim_end())
    }
}

#[derive(clap::Args)]
pub struct Man {
    /// Write it into this directory instead, with a page for each subcommand
    #[arg(long)]
    dir: Option<PathBuf>,
}

impl Man {
    pub fn execute(self) -> Outcome {
        let Some(dir) = self.dir else {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page)?;
            return print(String::from_utf8_lossy(&page).trim_end());
        };
        std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
            .map_err(|error| Exit::Failure(SYSTEM, format!("cannot write into {dir:?}: {error}")))
    }
}
