//! Compiles a component and calls its exports.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use wasmtime::Store;
use wasmtime::component::{HasSelf, Linker};

use super::bindings::exports::wasm_ccm::module::mapping;
use super::bindings::{Provider, ProviderPre, SubjectHandle};
use super::compiler;
use super::limits::{self, Clock};
use super::state::{Access, State};
use crate::model::wit::{Error, Goal, InventoryItem, Presence, Report, Translation};
use crate::model::{Service, clip};

const INTERFACE: &str = "wasm-ccm:module/mapping";
const WIT_VERSION: &str = "0.1";

pub struct Sandbox {
    linker: Linker<State>,
    clock: Clock,
    cpu_limit: Duration,
}

impl Sandbox {
    pub fn new(cpu_limit: Duration) -> Result<Arc<Self>> {
        let engine = compiler::engine()?;
        let mut linker = Linker::new(&engine);
        Provider::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        Ok(Arc::new(Self { linker, clock: Clock::start(&engine), cpu_limit }))
    }

    /// Runs on a thread of its own, so that passes go on meanwhile.
    pub async fn compile(self: &Arc<Self>, wasm: Arc<[u8]>) -> Result<Guest> {
        let sandbox = self.clone();
        let compile = move || {
            let prepared = sandbox.prepare(&wasm);
            crate::memory::release();
            prepared.map(|prepared| Guest { sandbox, prepared })
        };
        tokio::task::spawn_blocking(compile).await?
    }

    fn prepare(&self, wasm: &[u8]) -> Result<ProviderPre<State>> {
        let engine = self.linker.engine();
        ensure!(wasm.starts_with(b"\0asm"), "it is not WebAssembly");
        ensure!(!wasm.starts_with(b"\0asm\x01"), "it is a core module, not a component");
        let component = compiler::compile(engine, wasm)?;

        let signature = component.component_type();
        let version = signature
            .exports(engine)
            .find_map(|(name, _)| name.strip_prefix(INTERFACE)?.strip_prefix('@'));
        let version = version.with_context(|| format!("it does not export {INTERFACE}"))?;
        ensure!(
            version.strip_prefix(WIT_VERSION).is_some_and(|patch| patch.starts_with('.')),
            "it was built for WIT version {version}, and this controller takes {WIT_VERSION}.x"
        );
        self.linker
            .instantiate_pre(&component)
            .and_then(ProviderPre::new)
            .map_err(|cause| anyhow!("it does not fit this controller's WIT: {cause:#}"))
    }
}

/// A subject as a pass hands it to the module.
pub struct Member {
    /// None is the cluster subject.
    pub service: Option<Arc<Service>>,
    pub goal: Goal,
    pub memo: Option<String>,
    pub unfinished: bool,
}

/// A compiled component.
#[derive(Clone)]
pub struct Guest {
    sandbox: Arc<Sandbox>,
    prepared: ProviderPre<State>,
}

/// Runs `$body` on a fresh instance. A macro, since an async closure cannot promise `Send`.
macro_rules! call {
    ($guest:ident, $export:literal, $access:expr, |$mapping:ident, $store:ident| $body:expr) => {{
        let _ticking = $guest.sandbox.clock.tick_during_call();
        let mut store = $guest.store($access);
        let run = async {
            let $store = &mut store;
            let instance = $guest.prepared.instantiate_async(&mut *$store).await?;
            let $mapping = instance.wasm_ccm_module_mapping();
            $body.await
        };
        let result = tokio::time::timeout(limits::WALL_TIME, run).await;
        explain($export, result.ok(), store.data())
    }};
}

impl Guest {
    pub async fn describe(&self) -> Result<String, Error> {
        call!(self, "describe", None, |mapping, store| mapping.call_describe(store))
    }

    pub async fn translate(
        &self,
        access: Access,
        service: Arc<Service>,
    ) -> Result<Option<Translation>, Error> {
        call!(self, "translate", Some(access), |mapping, store| {
            let subject = store.data_mut().table.push(SubjectHandle(Some(service)))?;
            mapping.call_translate(store, subject)
        })
    }

    pub async fn reconcile(
        &self,
        access: Access,
        members: Vec<Member>,
    ) -> Result<Vec<Report>, Error> {
        let mut handed = Vec::new();
        call!(self, "reconcile", Some(access), |mapping, store| {
            for Member { service, goal, memo, unfinished } in members {
                let subject = store.data_mut().table.push(SubjectHandle(service))?;
                handed.push(mapping::Member { subject, goal, memo, unfinished });
            }
            mapping.call_reconcile(store, &handed)
        })
    }

    pub async fn configure(&self, access: Access) -> Result<Vec<(String, String)>, Error> {
        call!(self, "configure", Some(access), |mapping, store| mapping.call_configure(store))?
    }

    pub async fn survey(&self, access: Access) -> Result<Vec<InventoryItem>, Error> {
        call!(self, "survey", Some(access), |mapping, store| mapping.call_survey(store))?
    }

    pub async fn instances(&self, access: Access) -> Result<Vec<Presence>, Error> {
        call!(self, "instances", Some(access), |mapping, store| mapping.call_instances(store))?
    }

    fn store(&self, access: Option<Access>) -> Store<State> {
        let mut store = Store::new(self.prepared.engine(), State::new(access));
        let cpu_limit = self.sandbox.cpu_limit;
        store.limiter(|state| &mut state.memory);
        store.set_hostcall_fuel(limits::OUTPUT_BYTES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(move |mut store| store.data_mut().on_tick(cpu_limit));
        store
    }
}

/// `result` is None if the call ran out of time.
fn explain<T>(
    export: &str,
    result: Option<wasmtime::Result<T>>,
    state: &State,
) -> Result<T, Error> {
    let cause = match result {
        Some(Ok(value)) => return Ok(value),
        Some(Err(error)) => error.root_cause().to_string(),
        // A slow cloud can cause this as well as the module.
        None => {
            return Err(Error::backoff(format!("{export} took more than {:?}", limits::WALL_TIME)));
        }
    };
    let cause = match &state.panic {
        _ if state.host_failed => return Err(Error::backoff(cause)),
        Some(panic) => format!("it {panic}"),
        None if cause.contains("fuel") => {
            format!("it handed over more than {} MiB", limits::OUTPUT_BYTES >> 20)
        }
        None => clip(&cause, 500),
    };
    Err(Error::Bug(format!("the module failed in {export}: {cause}")))
}
