//! Opens sockets: TCP, Unix or TLS.

use std::io;
use std::time::Duration;

use futures_util::future::select_ok;
use socket2::{SockRef, Socket, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream, lookup_host};

use crate::config::{Address, Config};
use crate::error::Result;

/// Often enough to keep a load balancer from dropping a quiet subscription.
const KEEPALIVE: Duration = Duration::from_secs(15);

const PLAIN_HINT: &str = "if that port speaks TLS, use the URL's TLS form, such as rediss://";
#[cfg(feature = "tls")]
const TLS_HINT: &str = "if it wants a client certificate, set tls_cert and tls_key";
const SILENCE: &str = "timed out connecting";
#[cfg(feature = "tls")]
const TLS_SILENCE: &str = "timed out connecting; if the server is up, does that port speak TLS?";

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

#[derive(Clone)]
pub(super) struct Dialer {
    /// A likely cure when a server hangs up before its first answer.
    pub hint: &'static str,
    /// What to say when the time is up.
    pub silence: &'static str,
    #[cfg(feature = "tls")]
    tls: Option<super::tls::Tls>,
}

impl Dialer {
    #[cfg(feature = "tls")]
    pub fn new(config: &Config) -> Result<Self> {
        let (hint, silence) =
            if config.tls { (TLS_HINT, TLS_SILENCE) } else { (PLAIN_HINT, SILENCE) };
        Ok(Self {
            hint,
            silence,
            tls: config.tls.then(|| super::tls::Tls::new(config)).transpose()?,
        })
    }

    #[cfg(not(feature = "tls"))]
    pub fn new(config: &Config) -> Result<Self> {
        if config.tls {
            return Err(crate::Error::Invalid(
                "a TLS URL needs the redlatch crate's \"tls\" feature".into(),
            ));
        }
        Ok(Self { hint: PLAIN_HINT, silence: SILENCE })
    }

    /// The stream, and a second handle on its socket that can be looked at without the runtime.
    pub async fn dial(&self, address: &Address) -> io::Result<(Box<dyn Stream>, Socket)> {
        match address {
            Address::Unix(path) => {
                let stream = UnixStream::connect(path).await?;
                let socket = SockRef::from(&stream).try_clone()?;
                Ok((Box::new(stream), socket))
            }
            Address::Tcp { host, port } => {
                let stream = connect_any(host, *port).await?;
                let socket = SockRef::from(&stream).try_clone()?;
                socket.set_tcp_nodelay(true)?;
                socket.set_tcp_keepalive(
                    &TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 3),
                )?;
                #[cfg(feature = "tls")]
                if let Some(tls) = &self.tls {
                    return Ok((Box::new(tls.secure(host, stream).await?), socket));
                }
                Ok((Box::new(stream), socket))
            }
        }
    }
}

/// Tries all of a name's addresses at once, so that a silent one cannot use up the timeout.
async fn connect_any(host: &str, port: u16) -> io::Result<TcpStream> {
    let addresses = lookup_host((host, port)).await?;
    let attempts: Vec<_> = addresses.map(|address| Box::pin(TcpStream::connect(address))).collect();
    if attempts.is_empty() {
        return Err(io::Error::other("the name has no address"));
    }
    Ok(select_ok(attempts).await?.0)
}
