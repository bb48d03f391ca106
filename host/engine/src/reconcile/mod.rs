//! The pipeline: translate, observe, plan, the gate, apply, report, status. The controller,
//! `plan`, `translate` and shadow runs all go through it.

mod gate;
mod hold;
mod live;
mod member;
mod node_reports;
mod pass;
mod preview;
mod publish;
pub mod screening;
mod status;
mod subject;

use std::sync::Arc;

pub use gate::Decision;
pub use live::{LivePass, Next, Passed};
pub use pass::Conclusion;
pub use preview::preview;
pub use subject::{GroupId, Routing, Subject};

use crate::cloud::Locks;
use crate::cluster::{Caches, Events, Records};
use crate::modules::policy::Policies;

/// All that a pass reads.
pub struct World {
    pub caches: Arc<Caches>,
    pub records: Records,
    pub routing: Routing,
    pub policies: Policies,
}

/// All that a pass needs in order to write. A preview has none.
pub struct Writer {
    pub client: kube::Client,
    pub events: Events,
    pub locks: Arc<Locks>,
    /// Takes the name of a module whose cluster subject needs a pass.
    pub cluster_wakes: tokio::sync::mpsc::UnboundedSender<String>,
}
