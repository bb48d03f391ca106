//! What one call may reach, and what it has used.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use wasmtime::component::ResourceTable;
use wasmtime::{Result, UpdateDeadline, bail, ensure};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::bindings::wasm_ccm::module::debug;
use super::limits::{self, MemoryBudget};
use crate::cloud::{Cloud, Held, Locks};
use crate::cluster::View;
use crate::model::wit::{InventoryItem, Proposal};
use crate::model::{Grant, Pairs, clip};

#[derive(Clone)]
pub struct Access {
    pub grant: Arc<Grant>,
    pub settings: Arc<Pairs>,
    pub view: Arc<View>,
    /// None closes the whole `cloud` interface.
    pub cloud: Option<CloudAccess>,
}

#[derive(Clone)]
pub struct CloudAccess {
    pub cloud: Arc<Cloud>,
    pub inventory: Option<Arc<Inventory>>,
    /// The one namespace of the pass's subjects, whose Secrets requests may refer to.
    pub namespace: Option<String>,
    /// None where nothing is written, so that a preview never holds up a real pass.
    pub locks: Option<Arc<Locks>>,
    /// Without it, or until it accepts a change, every write ends the call.
    pub gate: Option<Arc<dyn Gate>>,
}

pub trait Gate: Send + Sync {
    /// Answers for each proposal. The error names a rule that the module broke.
    fn decide(&self, proposals: Vec<Proposal>) -> BoxFuture<'_, Result<Vec<bool>, String>>;
    fn wake_cluster(&self);
    fn write_began(&self);
    /// Not called for a write whose fate is unknown.
    fn write_settled(&self);
}

/// The result of a survey.
pub struct Inventory {
    items: HashMap<String, Arc<str>>,
    pub owned_ids: Vec<String>,
}

impl Inventory {
    pub fn new(items: Vec<InventoryItem>) -> Self {
        let mut inventory = Self { items: HashMap::new(), owned_ids: Vec::new() };
        for item in items {
            let value: Arc<str> = item.value.into();
            inventory.items.extend(item.keys.into_iter().map(|key| (key, value.clone())));
            inventory.owned_ids.extend(item.owned_id);
        }
        inventory
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.items.get(key).map(|value| &**value)
    }
}

pub(super) struct State {
    /// None during `describe`, and for a policy.
    access: Option<Access>,
    pub review: Option<super::Review>,
    pub table: ResourceTable,
    pub memory: MemoryBudget,
    pub locks: Held,
    pub proposed: bool,
    pub may_write: bool,
    pub panic: Option<String>,
    /// The host could not serve an import. That is no fault of the module.
    pub host_failed: bool,
    wasi: Option<WasiCtx>,
    requests: usize,
    cpu_used: Duration,
    has_waited: bool,
}

impl State {
    pub fn new(access: Option<Access>) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits::HANDLES);
        Self {
            access,
            review: None,
            table,
            memory: MemoryBudget::default(),
            locks: Held::default(),
            proposed: false,
            may_write: false,
            panic: None,
            host_failed: false,
            wasi: None,
            requests: 0,
            cpu_used: Duration::ZERO,
            has_waited: false,
        }
    }

    pub fn access(&self) -> Result<&Access> {
        match &self.access {
            Some(access) => Ok(access),
            None => bail!("it reached beyond its subject in describe, or as a policy"),
        }
    }

    /// Every import that waits starts here.
    pub fn spend_requests(&mut self, count: usize) -> Result<()> {
        self.requests += count.max(1);
        ensure!(
            self.requests <= limits::REQUESTS,
            "it made more than {} requests",
            limits::REQUESTS
        );
        self.has_waited = true;
        Ok(())
    }

    /// Charges a tick, unless it passed while the guest waited for the host.
    pub fn on_tick(&mut self, cpu_limit: Duration) -> Result<UpdateDeadline> {
        if std::mem::take(&mut self.has_waited) {
            return Ok(UpdateDeadline::Continue(1));
        }
        self.cpu_used += limits::TICK;
        ensure!(self.cpu_used <= cpu_limit, "it used more than {cpu_limit:?} of CPU time");
        // Tokio's own yield lets timers and sockets run too.
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
    }
}

impl debug::Host for State {
    fn panicked(&mut self, message: String) -> Result<()> {
        self.panic = Some(clip(&message.replace('\n', " "), 500));
        Ok(())
    }
}

impl crate::model::wit::Host for State {}

/// For components from other languages: no files, sockets, arguments or environment.
impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let closed = || {
            WasiCtx::builder().allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).build()
        };
        WasiCtxView { ctx: self.wasi.get_or_insert_with(closed), table: &mut self.table }
    }
}
