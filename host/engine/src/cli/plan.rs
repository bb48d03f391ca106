//! `wasm-ccm plan` and `run --dry-run`. Neither can write: the Kubernetes client sends only
//! GETs, and with no writer the gate declines every change.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use kube::Client;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::diff::{Diff, Entry};
use super::flags::RunFlags;
use super::{TextOrJson, UNUSABLE, offline, print, print_json};
use crate::cluster::{Caches, Records, client};
use crate::model::{Ability, names};
use crate::modules::policy::Policies;
use crate::modules::{BuiltIn, Catalog, Compiled, Follower};
use crate::reconcile::{Routing, World, preview};
use crate::sandbox::Sandbox;

const CHANGES: u8 = 3;
/// A dry run plans everything again, so it lets a burst of changes pass first.
const DRY_RUN_DELAY: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Arguments {
    /// Plan with this module in place of the one of its name that serves
    #[arg(long, value_name = "NAME|FILE.wasm")]
    module: Option<String>,
    /// The output's format
    #[arg(short, long, value_enum, default_value = "text")]
    output: TextOrJson,
    #[command(flatten)]
    pub flags: RunFlags,
}

pub async fn run(arguments: Arguments, built_in: &'static [BuiltIn]) -> Result<u8> {
    let mut planner = Planner::connect(arguments.flags, built_in).await?;
    if let Some(reference) = &arguments.module {
        let compiled =
            Compiled::new(&planner.follower.sandbox, &offline::package(reference, built_in)?).await;
        planner.replacement = Some(compiled.with_context(|| format!("module {reference}"))?);
    }
    let diff = planner.plan().await?;
    match arguments.output {
        TextOrJson::Text => print(&diff.text()?)?,
        TextOrJson::Json => print_json(&diff)?,
    }
    Ok(match (diff.has_errors(), diff.has_changes()) {
        (true, _) => UNUSABLE,
        (false, true) => CHANGES,
        (false, false) => 0,
    })
}

/// Prints the plan, and again whenever it changes.
pub async fn follow(flags: RunFlags, built_in: &'static [BuiltIn]) -> Result<u8> {
    let interval = flags.drift_interval;
    let mut planner = Planner::connect(flags, built_in).await?;
    let (sender, mut changes) = mpsc::unbounded_channel();
    planner.caches.services.notify(sender.clone());
    planner.caches.nodes.notify(sender.clone());
    planner.caches.objects.notify(sender.clone());
    planner.follower.catalog.notify(&sender);
    let mut shown = None;
    loop {
        match planner.plan().await.and_then(|diff| diff.text()) {
            Ok(text) if shown.as_ref() != Some(&text) => print(shown.insert(text))?,
            Ok(_) => {}
            Err(cause) if shown.is_none() => return Err(cause),
            Err(cause) => warn!("could not plan: {cause:#}"),
        }
        timeout(interval, changes.recv()).await.ok();
        sleep(DRY_RUN_DELAY).await;
        while changes.try_recv().is_ok() {}
    }
}

struct Planner {
    flags: RunFlags,
    client: Client,
    caches: Arc<Caches>,
    follower: Follower,
    replacement: Option<Compiled>,
}

impl Planner {
    async fn connect(flags: RunFlags, built_in: &'static [BuiltIn]) -> Result<Self> {
        let client = client::read_only(flags.cluster.config().await?)?;
        let (caches, catalog) = tokio::try_join!(
            Caches::watch(&client),
            Catalog::watch(&client, &flags.cluster.namespace, built_in)
        )?;
        let follower = Follower::new(
            catalog,
            Sandbox::new(flags.module_cpu_limit)?,
            flags.environment(&client)?,
        );
        Ok(Self { flags, client, caches, follower, replacement: None })
    }

    async fn plan(&mut self) -> Result<Diff> {
        let records =
            Records::load(&self.client, &self.flags.cluster.namespace, &self.caches.cluster_uid)
                .await?;
        // So that a kubeconfig is enough where the controller already runs.
        let recorded = records.all().into_iter().find(|(_, record)| record.class.is_none());
        let routing = Routing::new(
            self.flags.default_module().or(recorded.map(|(_, record)| record.module.clone())),
        );
        let policies = Policies(watch::Sender::new(Some(self.follower.policies().await)));
        let world = Arc::new(World { caches: self.caches.clone(), records, routing, policies });
        let groups =
            world.keys().into_iter().filter_map(|key| world.routing.group_of(&world.subject(&key)));
        let mut names: BTreeSet<_> = groups.filter_map(|group| group.module).collect();
        names.extend(world.routing.default_module.clone());
        ensure!(
            !names.is_empty(),
            "no Service has a record or a class {}NAME: give --cloud-provider",
            names::PREFIX
        );
        if let Some(name) = self.replacement.as_ref().map(|compiled| &compiled.description.name) {
            ensure!(names.contains(name), "--module is {name}, which serves nothing here");
        }

        let mut diff = Diff::default();
        for name in &names {
            if let Err(cause) = self.plan_module(&world, name, &mut diff).await {
                diff.errors.push(format!("module {name}: {cause:#}"));
            }
        }
        Ok(diff)
    }

    async fn plan_module(&mut self, world: &Arc<World>, name: &str, diff: &mut Diff) -> Result<()> {
        let module = self
            .follower
            .module(name, self.replacement.clone().filter(|it| it.description.name == name))
            .await?;
        world.routing.note_grant(name, &module.binding.grant);
        let failed = |error: crate::model::wit::Error| anyhow!("{}", error.message());
        let inventory = module.inventory(&world.caches, Instant::now()).await.map_err(failed)?;
        let mut subjects = world.subjects_of(name);
        subjects
            .retain(|subject| !subject.is_cluster() || module.description().can(Ability::Cluster));
        let conclusions =
            preview(world, &module, inventory.clone(), subjects).await.map_err(failed)?;

        let claimed: Option<Vec<_>> = conclusions
            .iter()
            .filter(|it| !it.member.subject.is_cluster())
            .map(|it| it.report.resources.as_ref())
            .collect();
        // A subject that could not be read may own any of them.
        if let Some((inventory, claimed)) = inventory.zip(claimed) {
            let claimed: HashSet<_> = claimed.into_iter().flatten().collect();
            diff.orphans
                .extend(inventory.owned_ids.iter().filter(|id| !claimed.contains(id)).cloned());
        }
        let paused = self.follower.catalog.is_paused(name);
        diff.results
            .extend(conclusions.into_iter().map(|conclusion| Entry::new(conclusion, name, paused)));
        Ok(())
    }
}
