//! Builds Kubernetes clients.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use governor::{Quota, RateLimiter};
use http::{Method, Request};
use k8s_openapi::api::core::v1::Service;
use kube::client::{Body, ClientBuilder};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use tokio::sync::Semaphore;
use tower::BoxError;
use tower::filter::FilterLayer;
use tower::util::MapFutureLayer;

use super::explain;

/// Each request in flight needs a TLS connection of its own.
const MOST_IN_FLIGHT: usize = 16;
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn load_config(
    kubeconfig: Option<&Path>,
    context: Option<String>,
    master: Option<&str>,
) -> Result<Config> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let master = master.map(str::parse).transpose().context("--master is not a URL")?;
    let mut config = match (kubeconfig, &master) {
        (Some(path), _) => {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
        }
        (None, _) if options.context.is_some() => Config::from_kubeconfig(&options).await?,
        (None, Some(url)) => Config::incluster().unwrap_or_else(|_| Config::new(Clone::clone(url))),
        (None, None) => {
            Config::infer().await.context("no cluster to talk to: give --kubeconfig")?
        }
    };
    if let Some(url) = master {
        config.cluster_url = url;
    }
    Ok(config)
}

/// A client that keeps to `qps` requests a second, after a burst.
pub fn throttled(config: Config, qps: f64, burst: NonZeroU32) -> Result<Client> {
    let period = Duration::try_from_secs_f64(qps.recip()).ok().and_then(Quota::with_period);
    let quota = period.context("--kube-api-qps must be a positive number")?.allow_burst(burst);
    let limits = Arc::new((RateLimiter::direct(quota), Semaphore::new(MOST_IN_FLIGHT)));
    let layer = MapFutureLayer::new(move |reply| {
        let limits = limits.clone();
        async move {
            limits.0.until_ready().await;
            let _permit = limits.1.acquire().await?;
            tokio::time::timeout(REPLY_TIMEOUT, reply).await.map_err(BoxError::from)?
        }
    });
    Ok(ClientBuilder::try_from(config)?.with_layer(&layer).build())
}

/// A client that cannot send anything but a GET.
pub fn read_only(config: Config) -> Result<Client> {
    let layer = FilterLayer::new(|request: Request<Body>| match *request.method() {
        Method::GET => Ok(request),
        _ => Err(BoxError::from("this command never writes to the cluster")),
    });
    Ok(ClientBuilder::try_from(config)?.with_layer(&layer).build())
}

/// A new API server makes this Service a moment after it starts to answer.
pub async fn cluster_uid(client: &Client) -> Result<String> {
    let services = Api::<Service>::namespaced(client.clone(), "default");
    for _ in 0..100 {
        if let Some(uid) =
            services.get_opt("kubernetes").await.map_err(explain)?.and_then(|it| it.uid())
        {
            return Ok(uid);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bail!("the Service default/kubernetes, whose UID identifies the cluster, does not exist")
}
