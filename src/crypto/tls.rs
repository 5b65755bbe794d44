//! TLS trust roots, and which URLs may skip TLS.

use std::net::IpAddr;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

#[derive(Debug, thiserror::Error)]
pub(crate) enum TlsError {
    #[error("{0} holds no usable certificate; set it to PEM text or to the path of a PEM file")]
    NoCertificate(&'static str),
    #[error("TLS cannot be set up: {0}")]
    Setup(#[from] rustls::Error),
}

/// The trusted CAs: Mozilla's roots, which are compiled in, and an optional private CA.
#[derive(Clone, Debug, Default)]
pub(crate) struct TlsRoots {
    /// The environment variable's name, and its value: PEM text or the path of a PEM file.
    pub(crate) private_ca: Option<(&'static str, String)>,
}

impl TlsRoots {
    pub(crate) fn build_client_config(&self) -> Result<ClientConfig, TlsError> {
        let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
        if let Some((variable, value)) = &self.private_ca {
            let pem = if value.contains("-----BEGIN") {
                value.clone().into_bytes()
            } else {
                // An unreadable file is reported below as `NoCertificate`.
                std::fs::read(value).unwrap_or_default()
            };
            let (added_count, _) =
                roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).flatten());
            if added_count == 0 {
                return Err(TlsError::NoCertificate(variable));
            }
        }
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds anywhere and has no startup cost"
        )]
        let builder =
            ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        Ok(builder
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth())
    }
}

/// Whether `host` is `localhost` or a loopback address, which needs no TLS.
pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
    address.map_or_else(|_| host.eq_ignore_ascii_case("localhost"), |address| address.is_loopback())
}

/// Whether `url` uses HTTPS, or HTTP to a loopback host.
pub(crate) fn is_secure_url(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| {
        url.scheme() == "https"
            || (url.scheme() == "http" && url.host_str().is_some_and(is_loopback))
    })
}
