//! The web configuration file: the subset of the exporter-toolkit format that ctrlog supports. Any
//! other key is rejected, because ignoring a key could leave the server unprotected.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use hyper::HeaderMap;
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, crypto, version};
use tracing::{error, info};

use super::auth::BasicAuthenticator;
use crate::serve::versions::FileVersions;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WebConfigFile {
    tls_server_config: Option<TlsServerConfig>,
    http_server_config: HttpServerConfig,
    basic_auth_users: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HttpServerConfig {
    headers: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TlsServerConfig {
    cert_file: PathBuf,
    key_file: PathBuf,
    #[serde(default)]
    client_auth_type: ClientAuth,
    client_ca_file: Option<PathBuf>,
    min_version: Option<TlsVersion>,
    max_version: Option<TlsVersion>,
}

#[derive(Default, Deserialize, PartialEq)]
enum ClientAuth {
    #[default]
    NoClientCert,
    VerifyClientCertIfGiven,
    RequireAndVerifyClientCert,
}

#[derive(Clone, Copy, Deserialize, PartialEq, PartialOrd)]
#[serde(rename_all = "UPPERCASE")]
enum TlsVersion {
    Tls12,
    Tls13,
}

/// The TLS, authentication and header settings of a connection.
#[derive(Default)]
pub(super) struct SecurityConfig {
    pub(super) tls: Option<TlsAcceptor>,
    pub(super) users: BasicAuthenticator,
    pub(super) headers: HeaderMap,
    requires_client_certificate: bool,
}

#[derive(Default)]
pub struct WebConfig {
    path: PathBuf,
    security: Arc<SecurityConfig>,
    /// The versions of the configuration file and of the files that it references.
    versions: FileVersions,
}

impl WebConfig {
    pub fn load(path: &Path) -> Result<Self> {
        let mut versions = FileVersions::default();
        let security = SecurityConfig::load_file(path, &mut versions)?.into();
        Ok(Self { path: path.to_owned(), security, versions })
    }

    pub fn scheme(&self) -> &'static str {
        if self.security.tls.is_some() { "https" } else { "http" }
    }

    /// Returns the current settings, reloading them first if a file's version has changed.
    pub(super) fn refresh_security_config(&mut self) -> Arc<SecurityConfig> {
        let versions = self.versions.read_current_versions();
        if versions != self.versions {
            self.versions = versions;
            match SecurityConfig::load_file(&self.path, &mut self.versions) {
                // A weaker configuration is rejected, because a file that is being rewritten is
                // briefly empty, and an empty file disables TLS and authentication.
                Ok(new_config) if new_config.is_weaker_than(&self.security) => error!(
                    "{} disables TLS or authentication, which requires a restart",
                    self.path.display()
                ),
                Ok(new_config) => {
                    self.security = new_config.into();
                    info!("reloaded the web configuration");
                }
                Err(error) => error!("{error:#}; the previous configuration remains active"),
            }
        }
        Arc::clone(&self.security)
    }
}

impl SecurityConfig {
    fn is_weaker_than(&self, other: &Self) -> bool {
        self.tls.is_none() && other.tls.is_some()
            || self.users.is_empty() && !other.users.is_empty()
            || !self.requires_client_certificate && other.requires_client_certificate
    }

    /// Loads the configuration at `path`. Once the YAML is parsed, sets `versions` to the versions
    /// of `path` and the files that it references, even if a referenced file is invalid.
    fn load_file(path: &Path, versions: &mut FileVersions) -> Result<Self> {
        Self::parse_file(path, versions)
            .with_context(|| format!("cannot use the web configuration {}", path.display()))
    }

    fn parse_file(path: &Path, versions: &mut FileVersions) -> Result<Self> {
        let file: Option<WebConfigFile> = serde_saphyr::from_reader(std::fs::File::open(path)?)
            // The source snippet is omitted, because it may contain password hashes.
            .map_err(|error| anyhow::anyhow!("{}", error.without_snippet()))?;
        let WebConfigFile {
            tls_server_config: mut tls,
            http_server_config: http,
            basic_auth_users: users,
        } = file.unwrap_or_default();
        let mut paths = vec![path.to_owned()];
        for referenced_path in tls.iter_mut().flat_map(|tls| {
            [&mut tls.cert_file, &mut tls.key_file].into_iter().chain(&mut tls.client_ca_file)
        }) {
            *referenced_path = path.with_file_name("").join(&*referenced_path);
            paths.push(referenced_path.clone());
        }
        *versions = FileVersions::from_paths(paths);
        let headers = http
            .headers
            .iter()
            .map(|(name, value)| Ok((name.parse()?, value.parse()?)))
            .collect::<Result<HeaderMap>>()?;
        Ok(Self {
            tls: tls.as_ref().map(build_tls_acceptor).transpose()?,
            requires_client_certificate: tls
                .is_some_and(|tls| tls.client_auth_type == ClientAuth::RequireAndVerifyClientCert),
            users: BasicAuthenticator::new(users)?,
            headers,
        })
    }
}

fn build_tls_acceptor(tls: &TlsServerConfig) -> Result<TlsAcceptor> {
    let allowed_range =
        tls.min_version.unwrap_or(TlsVersion::Tls12)..=tls.max_version.unwrap_or(TlsVersion::Tls13);
    let supported_versions =
        [(TlsVersion::Tls12, &version::TLS12), (TlsVersion::Tls13, &version::TLS13)];
    let versions: Vec<_> = supported_versions
        .into_iter()
        .filter(|(name, _)| allowed_range.contains(name))
        .map(|(_, version)| version)
        .collect();
    ensure!(!versions.is_empty(), "min_version is above max_version");
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let client_verifier = match (&tls.client_auth_type, &tls.client_ca_file) {
        (ClientAuth::NoClientCert, None) => WebPkiClientVerifier::no_client_auth(),
        (ClientAuth::NoClientCert, Some(_)) => bail!(
            "client_ca_file has no effect without client_auth_type: RequireAndVerifyClientCert"
        ),
        (_, None) => bail!("client_auth_type needs client_ca_file"),
        (auth_type, Some(path)) => {
            let mut roots = RootCertStore::empty();
            read_certificates(path)?
                .into_iter()
                .try_for_each(|certificate| roots.add(certificate))?;
            let builder =
                WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider));
            if *auth_type == ClientAuth::VerifyClientCertIfGiven {
                builder.allow_unauthenticated()
            } else {
                builder
            }
            .build()?
        }
    };
    let key = PrivateKeyDer::from_pem_file(&tls.key_file)
        .with_context(|| format!("no private key in {}", tls.key_file.display()))?;
    let config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)?
        .with_client_cert_verifier(client_verifier)
        .with_single_cert(read_certificates(&tls.cert_file)?, key)?;
    Ok(Arc::new(config).into())
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = certificates.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!certificates.is_empty(), "no certificate in {}", path.display());
    Ok(certificates)
}
