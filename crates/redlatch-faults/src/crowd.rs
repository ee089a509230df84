//! The client processes of one deployment, and the history that they write.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;

use crate::client::Load;
use crate::history::Event;

#[derive(Default)]
pub struct Crowd {
    pub history: Arc<Mutex<Vec<Event>>>,
    clients: Vec<(Child, JoinHandle<()>)>,
    /// The bytes that each client last said it had in use.
    heaps: Arc<Mutex<Vec<u64>>>,
}

impl Crowd {
    pub fn add(&mut self, url: &str, seed: u64, load: Load) -> io::Result<()> {
        let number = self.clients.len();
        let mut child = Command::new(std::env::current_exe()?)
            .args(["client", &number.to_string(), url, &seed.to_string()])
            .arg(format!("{load:?}").to_lowercase())
            // If this process dies, a client that it left frozen gets SIGHUP.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (output, history) = (child.stdout.take().expect("a pipe"), self.history.clone());
        history.lock().push(Event::Client(number));
        let heaps = self.heaps.clone();
        heaps.lock().push(0);
        let reader = thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                match serde_json::from_str(&line).expect("a client writes events") {
                    Event::Heap(bytes) => heaps.lock()[number] = bytes,
                    event => history.lock().push(event),
                }
            }
        });
        self.clients.push((child, reader));
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.clients.len()
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.clients.iter().map(|(child, _)| child.id())
    }

    pub fn heap(&self) -> u64 {
        self.heaps.lock().iter().sum()
    }

    pub fn signal(&self, client: usize, signal: Signal) {
        let pid = Pid::from_raw(self.clients[client].0.id().cast_signed());
        kill(pid, signal).expect("the client is signalled");
    }

    /// Lets the clients write down their last leases and end.
    pub fn finish(mut self) -> io::Result<Vec<Event>> {
        self.clients.iter_mut().for_each(|(child, _)| drop(child.stdin.take()));
        for (mut child, reader) in self.clients {
            let status = child.wait()?;
            if !status.success() || reader.join().is_err() {
                return Err(io::Error::other(format!("a client failed ({status})")));
            }
        }
        Ok(std::mem::take(&mut self.history.lock()))
    }
}
