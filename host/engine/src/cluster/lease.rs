//! Leader election on a Lease, by client-go's rules, so that we and a vendor's controller never
//! act together.

use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use super::explain;
use crate::model::Key;

#[derive(Debug, Clone, Copy)]
pub struct Timing {
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    timing: Timing,
    /// Expiry counts from when we saw the Lease change, so that clocks need not agree.
    observed: Option<(LeaseSpec, Instant)>,
    renewed: Instant,
}

impl Election {
    pub fn new(client: Client, lease: &Key, timing: Timing) -> Self {
        Self {
            api: Api::namespaced(client, &lease.namespace),
            name: lease.name.clone(),
            identity: format!("{}_{}", gethostname::gethostname().display(), uuid::Uuid::new_v4()),
            timing,
            observed: None,
            renewed: Instant::now(),
        }
    }

    pub async fn acquire(&mut self) {
        info!("waiting for the Lease {}", self.name);
        loop {
            match timeout(self.timing.renew_deadline, self.claim()).await {
                Ok(Ok(true)) => return info!("leading as {}", self.identity),
                Ok(Ok(false)) => {}
                Ok(Err(error)) => warn!("could not claim the Lease: {error}"),
                Err(_) => warn!("could not claim the Lease: the API server did not answer"),
            }
            sleep(self.timing.retry_period).await;
        }
    }

    /// Renews the Lease until it is lost, which is before anyone else may take it.
    pub async fn hold(&mut self) -> anyhow::Error {
        let (deadline, retry_period) = (self.timing.renew_deadline, self.timing.retry_period);
        loop {
            let expiry = self.renewed + deadline;
            let renew = async {
                sleep(retry_period).await;
                self.claim().await
            };
            match timeout_at(expiry, renew).await {
                Ok(Ok(true)) => {}
                Ok(Ok(false)) => {
                    return anyhow!("lost the Lease {} to another controller", self.name);
                }
                Ok(Err(error)) => warn!("could not renew the Lease: {error}"),
                Err(_) => return anyhow!("could not renew the Lease {} in time", self.name),
            }
        }
    }

    /// Lets a successor start at once.
    pub async fn release(&self) -> Result<()> {
        let mut lease = self.api.get(&self.name).await.map_err(explain)?;
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() == Some(&self.identity) {
            spec.holder_identity = Some(String::new());
            spec.lease_duration_seconds = Some(1);
            self.api.replace(&self.name, &PostParams::default(), &lease).await.map_err(explain)?;
        }
        Ok(())
    }

    /// Takes or renews the Lease. The update carries the version that was read, so of two
    /// candidates one fails.
    async fn claim(&mut self) -> Result<bool> {
        let began = Instant::now();
        let stored = self.api.get_opt(&self.name).await.map_err(explain)?;
        let spec = stored.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let ours = spec.holder_identity.as_ref() == Some(&self.identity);
        if !ours && self.is_held(&spec) {
            return Ok(false);
        }
        let now = Some(MicroTime(Timestamp::now()));
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.timing.lease_duration.as_secs_f64().ceil() as i32),
            acquire_time: if ours { spec.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(
                spec.lease_transitions.map_or(0, |count| count + i32::from(!ours)),
            ),
            ..spec
        });
        let params = PostParams::default();
        match stored {
            Some(lease) => self.api.replace(&self.name, &params, &Lease { spec, ..lease }).await,
            None => {
                let metadata =
                    ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                self.api.create(&params, &Lease { metadata, spec }).await
            }
        }
        .map_err(explain)?;
        self.renewed = began;
        Ok(true)
    }

    fn is_held(&mut self, spec: &LeaseSpec) -> bool {
        self.observed.take_if(|(seen, _)| seen != spec);
        let (_, since) = self.observed.get_or_insert_with(|| (spec.clone(), Instant::now()));
        let duration =
            Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).unsigned_abs().into());
        spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
            && since.elapsed() < duration
    }
}
