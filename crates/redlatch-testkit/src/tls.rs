//! A private certificate authority and the files that it signs.

use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// Paths of PEM files. The server's certificate is good for `localhost` and `127.0.0.1`.
#[derive(Debug, Clone)]
pub struct Tls {
    pub ca: PathBuf,
    pub ca_key: PathBuf,
    /// An authority that signed none of these certificates.
    pub unrelated_ca: PathBuf,
    pub server_cert: PathBuf,
    pub server_key: PathBuf,
    pub client_cert: PathBuf,
    pub client_key: PathBuf,
}

impl Tls {
    /// Writes a new set of files into `dir`.
    pub fn generate(dir: &Path) -> Self {
        let write = |name: &str, pem: String| {
            let path = dir.join(name);
            std::fs::write(&path, pem).expect("a PEM file is written");
            path
        };
        let ca = authority("Redlatch test CA");
        let leaf = |name: &str| {
            let key = KeyPair::generate().expect("a key");
            let cert = params(name).signed_by(&key, &ca).expect("a certificate");
            let cert = write(&format!("{name}.crt"), cert.pem());
            (cert, write(&format!("{name}.key"), key.serialize_pem()))
        };
        let (server_cert, server_key) = leaf("server");
        let (client_cert, client_key) = leaf("client");
        Self {
            ca: write("ca.crt", ca.pem()),
            ca_key: write("ca.key", ca.key().serialize_pem()),
            unrelated_ca: write("unrelated-ca.crt", authority("Unrelated CA").pem()),
            server_cert,
            server_key,
            client_cert,
            client_key,
        }
    }

    /// The URL settings that trust the authority and present the client's certificate.
    pub fn settings(&self) -> String {
        let [ca, cert, key] = [&self.ca, &self.client_cert, &self.client_key].map(|p| p.display());
        format!("tls_ca={ca}&tls_cert={cert}&tls_key={key}")
    }
}

fn params(name: &str) -> CertificateParams {
    let hosts = ["localhost", "127.0.0.1"].map(String::from);
    let mut params = CertificateParams::new(hosts).expect("valid host names");
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = params(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().expect("a key")).expect("an authority")
}
