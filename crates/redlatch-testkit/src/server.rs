//! One real server, in a directory and on a loopback port of its own.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use redis::{FromRedisValue, IntoConnectionInfo, RedisConnectionInfo, RedisResult};
use tempfile::TempDir;

use crate::process::Process;
use crate::{PATIENCE, Tls, eventually, free_port};

/// Sets up a [`Server`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ServerBuilder {
    args: Vec<String>,
    config: String,
    password: Option<String>,
    sentinel: bool,
    unix_socket: bool,
    tls: bool,
    shared_tls: Option<Tls>,
}

impl ServerBuilder {
    /// Adds to the command line, as in `["--maxmemory", "2mb"]`. These override the defaults.
    pub fn args(mut self, args: impl IntoIterator<Item = impl ToString>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.to_string()));
        self
    }

    /// Adds lines to the configuration file. It is written once, so what the server rewrites in it
    /// survives a restart.
    pub fn config(mut self, lines: impl AsRef<str>) -> Self {
        self.config.extend([lines.as_ref(), "\n"]);
        self
    }

    /// Requires a password of the default user. [`Server::query`] sends it.
    pub fn password(mut self, password: &str) -> Self {
        self.password = Some(password.into());
        self.args(["--requirepass", password])
    }

    /// Runs a sentinel instead of a data server.
    pub fn sentinel(mut self) -> Self {
        self.sentinel = true;
        self
    }

    /// Also listens on [`Server::socket`].
    pub fn unix_socket(mut self) -> Self {
        self.unix_socket = true;
        self
    }

    /// Also listens on [`Server::tls_port`], where it asks for a client certificate.
    pub fn tls(mut self) -> Self {
        self.tls = true;
        self
    }

    /// Like [`tls`](Self::tls), with certificates that several servers share.
    pub fn tls_with(mut self, files: &Tls) -> Self {
        self.shared_tls = Some(files.clone());
        self.tls()
    }

    /// Starts the server and waits until it answers.
    pub fn start(self) -> Server {
        let dir = TempDir::with_prefix("redlatch-").expect("a temporary directory");
        let port = free_port();
        let mut config = format!("port {port}\nbind 127.0.0.1\n");
        if !self.sentinel {
            config += "save \"\"\nappendonly no\nrepl-diskless-sync-delay 0\n";
        }
        if self.unix_socket {
            config += &format!("unixsocket {:?}\n", dir.path().join(SOCKET));
        }
        let files = || self.shared_tls.unwrap_or_else(|| Tls::generate(dir.path()));
        let tls = self.tls.then(|| (free_port(), files()));
        if let Some((port, Tls { ca, server_cert, server_key, .. })) = &tls {
            config += &format!("tls-port {port}\ntls-ca-cert-file {ca:?}\n");
            config += &format!("tls-cert-file {server_cert:?}\ntls-key-file {server_key:?}\n");
        }
        fs::write(dir.path().join(CONFIG), config + &self.config).expect("a configuration file");

        let mut args = self.args;
        args.extend(self.sentinel.then(|| "--sentinel".into()));
        let process = Mutex::new(None);
        let server = Server { process, dir, port, args, password: self.password, tls };
        server.restart();
        server
    }
}

const CONFIG: &str = "server.conf";
const LOG: &str = "server.log";
const SOCKET: &str = "server.sock";

pub(crate) fn program() -> OsString {
    let chosen = std::env::var_os("REDLATCH_TEST_SERVER").filter(|path| !path.is_empty());
    chosen.unwrap_or_else(|| "redis-server".into())
}

/// A running server, killed when dropped. It is `$REDLATCH_TEST_SERVER`, or else `redis-server`.
pub struct Server {
    process: Mutex<Option<Process>>,
    dir: TempDir,
    port: u16,
    args: Vec<String>,
    password: Option<String>,
    tls: Option<(u16, Tls)>,
}

impl Server {
    /// Starts a server with no persistence and no password.
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// The port without TLS.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// `127.0.0.1:PORT`
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// `redis://127.0.0.1:PORT`, with no settings.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The path of the Unix socket, if the builder asked for one.
    pub fn socket(&self) -> PathBuf {
        self.dir().join(SOCKET)
    }

    pub fn tls_port(&self) -> u16 {
        self.tls.as_ref().expect("a server built with TLS").0
    }

    pub fn tls(&self) -> &Tls {
        &self.tls.as_ref().expect("a server built with TLS").1
    }

    pub fn pid(&self) -> u32 {
        self.process.lock().as_ref().expect("a running server").child.id()
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> String {
        fs::read_to_string(self.dir().join(LOG)).unwrap_or_default()
    }

    /// A new connection, logged in as the default user.
    pub fn connection(&self) -> RedisResult<redis::Connection> {
        let mut settings = RedisConnectionInfo::default().set_skip_set_lib_name();
        if let Some(password) = &self.password {
            settings = settings.set_password(password);
        }
        let info = self.url().into_connection_info()?.set_redis_settings(settings);
        let connection = redis::Client::open(info)?.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        Ok(connection)
    }

    /// Sends one command on a new connection.
    pub fn try_query<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        redis::Cmd::new().arg(command).query(&mut self.connection()?)
    }

    /// Sends one command on a new connection, and panics if it fails.
    #[track_caller]
    pub fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        match self.try_query(command) {
            Ok(reply) => reply,
            Err(error) => panic!("{command:?} failed on {}: {error}", self.address()),
        }
    }

    /// Ends the server with SIGKILL, so that it saves nothing.
    pub fn kill(&self) {
        *self.process.lock() = None;
    }

    /// Kills the server if it runs, starts it on the same port and files, and waits until it
    /// answers, which it may do with LOADING.
    pub fn restart(&self) {
        self.kill();
        let program = program();
        let log = File::create(self.dir().join(LOG)).expect("a log file");
        let mut command = Command::new(&program);
        command.arg(self.dir().join(CONFIG)).args(&self.args).current_dir(self.dir());
        command.stdin(Stdio::null()).stderr(log.try_clone().expect("a log file")).stdout(log);
        let mut process = Process::spawn(&mut command, self.dir()).unwrap_or_else(|error| {
            panic!(
                "cannot run {program:?}: {error}; install redis-server, or set \
                 REDLATCH_TEST_SERVER to a server's absolute path"
            )
        });
        eventually("the server answers", || {
            if let Ok(Some(status)) = process.child.try_wait() {
                panic!("{program:?} ended at once ({status}):\n{}", self.log());
            }
            self.try_query::<()>(&["PING"]).err().is_none_or(|error| !error.is_io_error())
        });
        *self.process.lock() = Some(process);
    }

    /// Stops the server with SIGSTOP. Its connections stay open and get no answers.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    /// Lets a frozen server go on.
    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.pid().cast_signed());
        kill(pid, signal).expect("the server is signalled");
    }
}
