//! Looks at the cloud now and then: repairs drift, and reports what no subject claims.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::{Context, backoff};
use crate::modules::{Module, Notice};

/// Time for a create that the survey saw to reach its record.
const GRACE: Duration = Duration::from_secs(30);

pub async fn run(context: Context, recheck: Arc<Notify>, interval: Duration, finds_orphans: bool) {
    loop {
        sleep(backoff::jittered(interval)).await;
        recheck.notify_one();
        for module in context.registry.serving().into_iter().filter(|_| finds_orphans) {
            tokio::spawn(report_orphans(context.clone(), module, GRACE.min(interval / 2)));
        }
    }
}

async fn report_orphans(context: Context, module: Arc<Module>, grace: Duration) {
    let claimed = || -> HashSet<String> {
        context
            .world
            .records
            .all()
            .iter()
            .flat_map(|(_, record)| record.resources.clone())
            .collect()
    };
    let (since, claimed_before) = (Instant::now(), claimed());
    // The re-checks have just been queued, and their survey can serve here too.
    sleep(grace.min(Duration::from_millis(200))).await;
    let mut orphans = match module.inventory(&context.world.caches, since).await {
        Ok(Some(inventory)) => inventory.owned_ids.clone(),
        Ok(None) => return,
        Err(error) => return warn!("could not survey for {}: {}", module.name(), error.message()),
    };
    sleep(grace).await;
    let claimed_after = claimed();
    orphans.retain(|id| !claimed_before.contains(id) && !claimed_after.contains(id));
    orphans.sort();
    context.registry.notify(module.name(), Notice::Orphans(orphans));
}
