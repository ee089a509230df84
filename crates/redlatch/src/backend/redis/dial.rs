//! Opens sockets: TCP, Unix or TLS.

use std::io;
use std::time::Duration;

use socket2::{SockRef, Socket, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

use crate::config::{Address, Config};
use crate::error::Result;

/// Often enough to keep a load balancer from dropping a quiet subscription.
const KEEPALIVE: Duration = Duration::from_secs(15);

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

#[derive(Clone)]
pub(super) struct Dialer {
    #[cfg(feature = "tls")]
    tls: Option<super::tls::Tls>,
}

impl Dialer {
    #[cfg(feature = "tls")]
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self { tls: config.tls.then(|| super::tls::Tls::new(config)).transpose()? })
    }

    #[cfg(not(feature = "tls"))]
    pub fn new(config: &Config) -> Result<Self> {
        if config.tls {
            return Err(crate::Error::Invalid(
                "a TLS URL needs the redlatch crate's \"tls\" feature".into(),
            ));
        }
        Ok(Self {})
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
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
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
