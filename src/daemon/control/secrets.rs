//! The keys, tokens and certificate that a config names, as their files hold them.

use std::path::Path;
use std::sync::Arc;

use subtle::ConstantTimeEq;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::key::Keyring;
use crate::base::error::Invalid;
use crate::base::files;
use crate::config::Config;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MIN_TOKEN_LENGTH: usize = 16;

/// This is not `Debug`, so that none of it can reach a log.
#[derive(Clone)]
pub struct Secrets {
    /// For the control channel.
    pub keys: Keyring,
    /// For reading over HTTP.
    pub token: Option<Token>,
    /// For changing things over HTTP.
    pub admin_token: Option<Token>,
    pub tls: Option<Arc<ServerConfig>>,
}

/// A bearer token.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// Whether this is the token that a client offered. The comparison takes constant time.
    pub fn is(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }

    /// Parses the text of a token file.
    pub fn parse(text: &str) -> Option<Self> {
        let token = text.trim();
        (token.len() >= MIN_TOKEN_LENGTH && token.bytes().all(|byte| byte.is_ascii_graphic()))
            .then(|| Self(token.into()))
    }

    fn load(setting: &str, path: &Path) -> Result<Self, Invalid> {
        files::read_secret(setting, path, &format!("one word of {MIN_TOKEN_LENGTH} characters or more"), Self::parse)
    }
}

fn tls(certificate: &Path, key: &Path) -> Result<ServerConfig, Invalid> {
    let refuse = |setting: &str, path: &Path, why: &dyn std::fmt::Display| {
        Invalid(format!("http.{setting} {}: {why}; it must be a PEM file with no passphrase", path.display()))
    };
    let read = |setting, path| files::read_text(path, MAX_FILE_BYTES).map_err(|error| refuse(setting, path, &error));
    let chain =
        CertificateDer::pem_slice_iter(read("tls_cert_file", certificate)?.as_bytes()).flatten().collect::<Vec<_>>();
    if chain.is_empty() {
        return Err(refuse("tls_cert_file", certificate, &"it holds no certificate"));
    }
    // The parser's own message could quote the key.
    let private = PrivateKeyDer::from_pem_slice(read("tls_key_file", key)?.as_bytes())
        .map_err(|_| refuse("tls_key_file", key, &"it holds no private key"))?;
    let builder =
        ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into()).with_safe_default_protocol_versions();
    builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private)).map_err(|error| {
        Invalid(format!(
            "http.tls_key_file does not go with http.tls_cert_file ({error}); give the certificate's own key"
        ))
    })
}

impl Secrets {
    /// Reads every file that `config` names.
    pub fn load(config: &Config) -> Result<Self, Invalid> {
        let http = &config.http;
        let token = |key, file: &Option<_>| file.as_deref().map(|path| Token::load(key, path)).transpose();
        let certified = http.tls_cert_file.as_deref().zip(http.tls_key_file.as_deref());
        Ok(Self {
            keys: Keyring::load(config.control.key_file.as_deref())?,
            token: token("http.token_file", &http.token_file)?,
            admin_token: token("http.admin_token_file", &http.admin_token_file)?,
            tls: certified.map(|(certificate, key)| tls(certificate, key)).transpose()?.map(Arc::new),
        })
    }
}
