//! The webhook's certificate: given in files, or issued by us and shared through a Secret.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;
use tracing::warn;

use super::registration::{Address, register};
use crate::cluster::explain;

const SECRET: &str = "wasm-ccm-webhook";
const SECRET_KEY: &str = "certificates.json";
const LONGEST_PERIOD: Duration = Duration::from_secs(60);
const FILE_PERIOD: Duration = Duration::from_secs(2);
/// For an API server whose clock is behind ours.
const BACKDATED: Duration = Duration::from_secs(300);

pub enum Supply {
    /// Whoever gives the certificate also registers the webhook.
    Given {
        certificate: PathBuf,
        key: PathBuf,
    },
    Issued {
        namespace: String,
        address: Address,
        lifetime: Duration,
    },
}

#[derive(Serialize, Deserialize)]
struct Issued {
    host: String,
    certificate: String,
    key: String,
    /// In Unix milliseconds.
    issued: i64,
    expires: i64,
}

#[derive(Debug, Default)]
struct Current(RwLock<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

pub struct Certificates {
    supply: Supply,
    client: Client,
    current: Arc<Current>,
}

impl Certificates {
    pub async fn start(supply: Supply, client: Client) -> Result<Self> {
        let certificates = Self { supply, client, current: Arc::default() };
        // Of two replicas that start together, one loses the race to issue, and then reads.
        if certificates.refresh().await.is_err() {
            certificates.refresh().await.context("the webhook has no certificate")?;
        }
        Ok(certificates)
    }

    pub fn tls(&self) -> Result<TlsAcceptor> {
        let builder = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?;
        Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(self.current.clone())).into())
    }

    pub async fn keep_current(&self) {
        loop {
            tokio::time::sleep(self.period()).await;
            if let Err(cause) = self.refresh().await {
                warn!("the webhook keeps its certificate: {cause:#}");
            }
        }
    }

    fn period(&self) -> Duration {
        match &self.supply {
            Supply::Given { .. } => FILE_PERIOD,
            Supply::Issued { lifetime, .. } => LONGEST_PERIOD.min(*lifetime / 20),
        }
    }

    async fn refresh(&self) -> Result<()> {
        let (certificate, key) = match &self.supply {
            Supply::Given { certificate, key } => {
                let read = |path: &PathBuf| {
                    std::fs::read_to_string(path).with_context(|| path.display().to_string())
                };
                (read(certificate)?, read(key)?)
            }
            Supply::Issued { namespace, address, lifetime } => {
                let mut held = self.issued(namespace, &address.host(), *lifetime).await?;
                register(
                    &self.client,
                    address,
                    &held.iter().map(|it| it.certificate.as_str()).collect::<String>(),
                )
                .await?;
                // A new one is used only once every API server has had time to trust it.
                let settled = Timestamp::now().as_millisecond() - self.period().as_millis() as i64;
                let chosen =
                    held.swap_remove(held.iter().rposition(|it| it.issued <= settled).unwrap_or(0));
                (chosen.certificate, chosen.key)
            }
        };
        let chain =
            CertificateDer::pem_slice_iter(certificate.as_bytes()).collect::<Result<_, _>>()?;
        let key =
            PrivateKeyDer::from_pem_slice(key.as_bytes()).context("the private key is not PEM")?;
        *self.current.0.write() =
            Some(Arc::new(CertifiedKey::from_der(chain, key, &default_provider())?));
        Ok(())
    }

    /// The valid certificates, oldest first. Adds one when the newest is halfway through its life.
    async fn issued(&self, namespace: &str, host: &str, lifetime: Duration) -> Result<Vec<Issued>> {
        let (secrets, now) = (
            Api::<Secret>::namespaced(self.client.clone(), namespace),
            Timestamp::now().as_millisecond(),
        );
        let stored = secrets.get_opt(SECRET).await.map_err(explain)?;
        let bytes = stored.as_ref().and_then(|secret| secret.data.as_ref()?.get(SECRET_KEY));
        let mut held: Vec<Issued> =
            bytes.and_then(|bytes| serde_json::from_slice(&bytes.0).ok()).unwrap_or_default();
        held.retain(|it| it.host == host && it.expires > now);
        if held.last().is_some_and(|newest| now < newest.issued.midpoint(newest.expires)) {
            return Ok(held);
        }

        held.push(issue(host, lifetime)?);
        let metadata = stored
            .map_or(ObjectMeta { name: Some(SECRET.to_owned()), ..ObjectMeta::default() }, |it| {
                it.metadata
            });
        let string_data = Some([(SECRET_KEY.to_owned(), serde_json::to_string(&held)?)].into());
        let secret = Secret { metadata, string_data, ..Secret::default() };
        let written = match secret.metadata.resource_version {
            Some(_) => secrets.replace(SECRET, &PostParams::default(), &secret).await,
            None => secrets.create(&PostParams::default(), &secret).await,
        };
        written.map(|_| held).map_err(explain)
    }
}

fn issue(host: &str, lifetime: Duration) -> Result<Issued> {
    let (now, key) = (SystemTime::now(), rcgen::KeyPair::generate()?);
    let mut params = rcgen::CertificateParams::new([host.to_owned()])?;
    (params.not_before, params.not_after) = ((now - BACKDATED).into(), (now + lifetime).into());
    Ok(Issued {
        host: host.to_owned(),
        certificate: params.self_signed(&key)?.pem(),
        key: key.serialize_pem(),
        issued: Timestamp::try_from(now)?.as_millisecond(),
        expires: Timestamp::try_from(now + lifetime)?.as_millisecond(),
    })
}
