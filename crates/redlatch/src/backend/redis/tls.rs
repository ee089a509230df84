//! TLS for one client. It uses the program's crypto provider, or else ring, and installs none.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::config::Config;
use crate::error::{Error, Result};

#[derive(Clone)]
pub(super) struct Tls(TlsConnector);

impl Tls {
    pub fn new(config: &Config) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        if let Some(path) = &config.tls_ca {
            for certificate in certificates("tls_ca", path)? {
                roots.add(certificate).map_err(|error| unusable("tls_ca", path, error))?;
            }
        } else {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        // Deprecated for its lack of post-quantum key exchange, but it builds with a bare C compiler.
        #[allow(deprecated)]
        let ring = || Arc::new(rustls::crypto::ring::default_provider());
        let provider = CryptoProvider::get_default().map_or_else(ring, Arc::clone);
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::Invalid(format!("cannot set up TLS: {error}")))?
            .with_root_certificates(roots);
        let client = match config.tls_cert.as_ref().zip(config.tls_key.as_ref()) {
            Some((cert, key)) => builder
                .with_client_auth_cert(certificates("tls_cert", cert)?, private_key(key)?)
                .map_err(|error| match flaw(&error) {
                    Some(flaw) => unusable("tls_cert", cert, format_args!("it {flaw}")),
                    None => unusable(
                        "tls_key",
                        key,
                        format_args!("it does not suit tls_cert ({error})"),
                    ),
                })?,
            None => builder.with_no_client_auth(),
        };
        Ok(Self(Arc::new(client).into()))
    }

    pub async fn secure(&self, host: &str, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        self.0.connect(name, stream).await
    }
}

/// What to do about `error`, if TLS itself refused the connection.
pub(super) fn refusal(error: &io::Error) -> Option<String> {
    let error = error.get_ref()?.downcast_ref::<rustls::Error>()?;
    if let Some(flaw) = flaw(error) {
        return Some(format!("its TLS certificate {flaw}"));
    }
    Some(match error {
        rustls::Error::InvalidCertificate(why) => format!(
            "its TLS certificate is not trusted ({why}); set tls_ca to the authority that signed \
             it, and use a host name that it lists"
        ),
        rustls::Error::AlertReceived(alert) => format!(
            "it ended the TLS handshake ({alert:?}); if it wants a client certificate, set \
             tls_cert and tls_key to one that it trusts"
        ),
        _ => format!("TLS failed ({error}); does that port speak TLS?"),
    })
}

/// Two faults of certificates made with OpenSSL's defaults, which rustls names only in passing.
fn flaw(error: &rustls::Error) -> Option<&'static str> {
    const FLAWS: [(&str, &str); 2] = [
        (
            "CaUsedAsEndEntity",
            "is marked as an authority; issue one with basicConstraints=CA:FALSE",
        ),
        ("UnsupportedCertVersion", "is not X.509 version 3; issue one with a subjectAltName"),
    ];
    FLAWS.iter().find(|(name, _)| error.to_string().contains(name)).map(|(_, flaw)| *flaw)
}

fn unusable(setting: &str, path: &Path, why: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("cannot use {setting} {path:?}: {why}"))
}

fn read(setting: &str, path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).map_err(|error| unusable(setting, path, error))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

fn certificates(setting: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(setting, path)?).collect();
    parsed
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| unusable(setting, path, "it must hold PEM certificates, as UTF-8 text"))
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    // The parser's own error can quote the key.
    PrivateKeyDer::from_pem_slice(&read("tls_key", path)?).map_err(|_| {
        unusable("tls_key", path, "it must hold an unencrypted PEM private key, as UTF-8 text")
    })
}
