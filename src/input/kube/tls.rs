//! Builds the API client, with support for a server certificate that is its own CA.
//!
//! Test clusters use such certificates. `kubectl` accepts such a certificate if the kubeconfig
//! contains it, but the default rustls verifier rejects it.

use std::sync::Arc;

use anyhow::Result;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::rt::TokioExecutor;
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

pub(super) fn build_client(config: Config) -> Result<Client> {
    let host = config.tls_server_name.as_deref().or(config.cluster_url.host()).unwrap_or_default();
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
    let roots: Vec<_> =
        config.root_cert.iter().flatten().map(|der| CertificateDer::from(der.clone())).collect();
    let matches_server_name = |root: &&CertificateDer| {
        ParsedCertificate::try_from(*root)
            .is_ok_and(|root| verify_server_name(&root, &name).is_ok())
    };
    let pinned_certificate = match roots.iter().find(matches_server_name) {
        Some(certificate) if config.proxy_url.is_none() => certificate.clone(),
        _ => return Ok(Client::try_from(config)?),
    };
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots);
    let mut tls = config.rustls_client_config()?;
    let default_verifier = WebPkiServerVerifier::builder_with_provider(
        store.into(),
        Arc::clone(tls.crypto_provider()),
    )
    .build()?;
    tls.dangerous().set_certificate_verifier(Arc::new(SelfSignedVerifier {
        pinned_certificate,
        default_verifier,
    }));
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .with_server_name_resolver(FixedServerNameResolver::new(name))
        .enable_http1()
        .build();
    let service = tower::ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(tower::BoxError::from)
        .service(
            hyper_util::client::legacy::Client::builder(TokioExecutor::new())
                .build::<_, Body>(connector),
        );
    Ok(Client::new(service, config.default_namespace))
}

#[derive(Debug)]
struct SelfSignedVerifier {
    /// A trusted root certificate that is valid for the server's name.
    pinned_certificate: CertificateDer<'static>,
    default_verifier: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for SelfSignedVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.default_verifier.verify_server_cert(certificate, chain, name, ocsp, now) {
            // webpki returns `Other` for a CA certificate that is used as an end-entity
            // certificate.
            // Expiry is checked earlier, and has a different error.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if *certificate == self.pinned_certificate =>
            {
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.default_verifier.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.default_verifier.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.default_verifier.supported_verify_schemes()
    }
}
