//! `wasm-ccm run`: wins the Lease, then runs the controllers until told to stop.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use kube::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::flags::{Controller, RunFlags};
use super::offline::find_built_in;
use crate::cloud::Environment;
use crate::cluster::lease::{Election, Timing};
use crate::cluster::{Caches, Events, Records, client};
use crate::controllers::services::{self, ServiceController};
use crate::controllers::swap::{self, Tools};
use crate::controllers::{Context, drift, node_init, node_lifecycle, pod_cidrs, policies, webhook};
use crate::model::Key;
use crate::modules::policy::Policies;
use crate::modules::{Binding, BuiltIn, Catalog, Follower, Registry};
use crate::reconcile::{Routing, World, Writer};
use crate::sandbox::Sandbox;

/// Within Kubernetes' default grace period.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn run(flags: RunFlags, built_in: &'static [BuiltIn]) -> Result<u8> {
    let (controllers, lease) = (flags.controllers()?, flags.lease()?);
    flags.network.allocator()?;
    if !flags.vendor.unused.is_empty() {
        warn!(
            "these flags are accepted and have no effect: --{}",
            flags.vendor.unused.join(", --")
        );
    }
    let stop = stop_on_signal()?;
    if flags.dry_run {
        return stop
            .run_until_cancelled(super::plan::follow(flags, built_in))
            .await
            .unwrap_or(Ok(0));
    }
    let config = flags.cluster.config().await?;
    let client = client::throttled(config.clone(), flags.kube_api_qps, flags.kube_api_burst)?;
    let catalog = Catalog::watch(&client, &flags.cluster.namespace, built_in).await?;
    check_default_module(&flags, &client, &catalog).await?;

    let sandbox = Sandbox::new(flags.module_cpu_limit)?;
    let webhook = async {
        let Some(options) = flags.webhook.options(&flags.cluster.namespace) else {
            return pending().await;
        };
        let offline = Environment { client: None, ..flags.environment(&client)? };
        let follower = Follower::new(catalog.clone(), sandbox.clone(), offline);
        tokio::spawn(webhook::run(
            options,
            client.clone(),
            follower,
            Routing::new(flags.default_module()),
        ))
        .await?
    };
    let lead =
        lead(&flags, &controllers, client.clone(), catalog.clone(), sandbox.clone(), stop.clone());
    tokio::select! {
        ended = under_lease(lease, config, &stop, lead) => ended,
        failed = webhook => failed.map(|()| 0),
    }
}

async fn under_lease(
    lease: Option<(Key, Timing)>,
    config: kube::Config,
    stop: &CancellationToken,
    lead: impl Future<Output = Result<()>>,
) -> Result<u8> {
    let Some((lease, timing)) = lease else { return lead.await.map(|()| 0) };
    // A client of its own, so that a burst of writes cannot delay a renewal.
    let mut election = Election::new(Client::try_from(config)?, &lease, timing);
    if stop.run_until_cancelled(election.acquire()).await.is_none() {
        return Ok(0);
    }
    let led = tokio::select! {
        led = lead => led,
        lost = election.hold() => return Err(lost),
    };
    // After a failure a write may still be in flight, so the Lease is left to expire.
    led?;
    timeout(FLUSH_TIMEOUT, election.release()).await??;
    Ok(0)
}

/// Fails at once on what no retry can mend, as a vendor's controller does.
async fn check_default_module(flags: &RunFlags, client: &Client, catalog: &Catalog) -> Result<()> {
    let Some(name) = flags.default_module() else {
        info!(
            "without --cloud-provider, only Services of the classes wasm-ccm.dev/NAME are served"
        );
        return Ok(());
    };
    if !catalog.names().contains(&name) {
        find_built_in(&name, catalog.built_in.iter().filter(|it| !it.is_policy))
            .map_err(|cause| anyhow!("--cloud-provider: no ConfigMap offers it, and {cause}"))?;
    }
    // A grant that is broken or absent can be mended while the controller runs.
    if let Ok(Some(grant)) = catalog.grant(&name) {
        Binding::new(grant, &flags.environment(client)?.for_module(&name))
            .await
            .map_err(|cause| anyhow!("module {name}: {cause:#}"))?;
    }
    Ok(())
}

async fn lead(
    flags: &RunFlags,
    controllers: &[Controller],
    client: Client,
    catalog: Arc<Catalog>,
    sandbox: Arc<Sandbox>,
    stop: CancellationToken,
) -> Result<()> {
    let caches = Caches::watch(&client).await?;
    let records = Records::load(&client, &flags.cluster.namespace, &caches.cluster_uid).await?;
    let (cluster_wakes, woken) = mpsc::unbounded_channel();
    let events = Events::new(client.clone());
    let (registry, notices) = Registry::new();
    let context = Context {
        world: Arc::new(World {
            caches,
            records,
            routing: Routing::new(flags.default_module()),
            policies: Policies::default(),
        }),
        writer: Arc::new(Writer {
            client: client.clone(),
            events: events.of("service-controller"),
            locks: Arc::default(),
            cluster_wakes,
        }),
        registry,
    };
    let follower = Follower::new(catalog.clone(), sandbox.clone(), Environment::default());
    let tools = Tools {
        context: context.clone(),
        catalog,
        sandbox,
        environment: flags.environment(&client)?,
    };

    let mut endless = JoinSet::new();
    endless.spawn(swap::run(tools, notices));
    endless.spawn(policies::run(context.clone(), follower));
    if let Some(name) = &context.world.routing.default_module {
        match context.registry.get(name).await.module {
            Ok(module) => info!("{} serves", module.title()),
            Err(reason) => warn!("{reason}"),
        }
        start_node_controllers(&mut endless, flags, controllers, &context)?;
    }

    context.world.policies.current().await;
    let mut services = JoinSet::new();
    let serves_services = controllers.contains(&Controller::Service);
    if serves_services || controllers.contains(&Controller::Route) {
        let options = services::Options {
            serves_services,
            width: flags.concurrent_service_syncs.get(),
            first_retry: flags.retry_delay,
            cloud_timeout: flags.cloud_timeout,
        };
        let recheck = Arc::new(Notify::new());
        endless.spawn(drift::run(
            context.clone(),
            recheck.clone(),
            flags.drift_interval,
            serves_services,
        ));
        services.spawn(ServiceController::new(context, options).run(recheck, woken, stop.clone()));
    }
    info!("the controllers are running");

    tokio::select! {
        biased;
        () = stop.cancelled() => {}
        Some(ended) = endless.join_next() => bail!("a controller stopped: {ended:?}"),
        Some(ended) = services.join_next() => bail!("the service controller stopped: {ended:?}"),
    }
    endless.abort_all();
    timeout(STOP_TIMEOUT, services.join_all())
        .await
        .map_err(|_| anyhow!("passes were still running after {STOP_TIMEOUT:?}"))?;
    timeout(FLUSH_TIMEOUT, events.flush()).await.ok();
    Ok(())
}

fn start_node_controllers(
    tasks: &mut JoinSet<()>,
    flags: &RunFlags,
    controllers: &[Controller],
    context: &Context,
) -> Result<()> {
    if controllers.contains(&Controller::Node) {
        let width = flags.concurrent_node_syncs.get();
        let refresh_width =
            Some(flags.concurrent_node_status_updates).filter(|&it| it > 0).unwrap_or(width);
        tasks.spawn(node_init::run(context.clone(), width));
        tasks.spawn(node_init::refresh_addresses(
            context.clone(),
            flags.node_status_update_frequency,
            refresh_width,
        ));
    }
    if controllers.contains(&Controller::NodeLifecycle) {
        tasks.spawn(node_lifecycle::run(context.clone(), flags.node_monitor_period));
    }
    if let Some(allocator) =
        flags.network.allocator()?.filter(|_| controllers.contains(&Controller::PodCidrs))
    {
        tasks.spawn(pod_cidrs::run(context.clone(), allocator));
    }
    Ok(())
}

fn stop_on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}
