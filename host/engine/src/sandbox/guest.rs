//! Calls a component's exports.

use std::sync::Arc;

use wasmtime::Store;

use super::bindings::SubjectHandle;
use super::bindings::exports::wasm_ccm::module::mapping;
use super::linking::{Linked, Sandbox, SharedCode};
use super::state::{Access, State};
use super::{Review, limits};
use crate::model::wit::{
    Error, Goal, InventoryItem, Mutation, Presence, Report, Translation, Violation,
};
use crate::model::{Service, clip};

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
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) code: Arc<SharedCode>,
}

/// Runs `$body` on a fresh instance. A macro, since an async closure cannot promise `Send`.
macro_rules! call {
    ($guest:ident, $export:literal, $access:expr, |mapping: $exports:ident, $store:ident| $body:expr) => {
        call!(
            Provider,
            wasm_ccm_module_mapping,
            $guest,
            $export,
            State::new($access),
            $exports,
            $store,
            $body
        )
    };
    ($guest:ident, $export:literal, $review:expr, |rules: $exports:ident, $store:ident| $body:expr) => {{
        let mut state = State::new(None);
        state.review = $review;
        call!(Policy, wasm_ccm_module_rules, $guest, $export, state, $exports, $store, $body)
    }};
    ($kind:ident, $interface:ident, $guest:ident, $export:literal, $state:expr, $exports:ident, $store:ident, $body:expr) => {{
        let Some(Linked::$kind(prepared)) = $guest.code.get() else {
            return Err(Error::Bug(format!("the module has no {}", $export)));
        };
        let _ticking = $guest.sandbox.clock.tick_during_call();
        let mut store = $guest.store($state);
        let run = async {
            let $store = &mut store;
            let instance = prepared.instantiate_async(&mut *$store).await?;
            let $exports = instance.$interface();
            $body.await
        };
        let result = tokio::time::timeout(limits::WALL_TIME, run).await;
        explain($export, result.ok(), store.data())
    }};
}

impl Guest {
    pub fn is_policy(&self) -> bool {
        matches!(self.code.get(), Some(Linked::Policy(_)))
    }

    pub async fn describe(&self) -> Result<String, Error> {
        match self.is_policy() {
            true => call!(self, "describe", None, |rules: it, store| it.call_describe(store)),
            false => call!(self, "describe", None, |mapping: it, store| it.call_describe(store)),
        }
    }

    pub async fn check_settings(&self, review: Review) -> Result<Result<(), String>, Error> {
        call!(self, "check-settings", Some(review), |rules: it, store| it
            .call_check_settings(store))
    }

    pub async fn mutate(
        &self,
        review: Review,
        service: Arc<Service>,
    ) -> Result<Vec<Mutation>, Error> {
        call!(self, "mutate", Some(review), |rules: it, store| {
            let subject = store.data_mut().table.push(SubjectHandle(Some(service)))?;
            it.call_mutate(store, subject)
        })
    }

    pub async fn validate(
        &self,
        review: Review,
        service: Arc<Service>,
    ) -> Result<Vec<Violation>, Error> {
        call!(self, "validate", Some(review), |rules: it, store| {
            let subject = store.data_mut().table.push(SubjectHandle(Some(service)))?;
            it.call_validate(store, subject)
        })
    }

    pub async fn translate(
        &self,
        access: Access,
        service: Arc<Service>,
    ) -> Result<Option<Translation>, Error> {
        call!(self, "translate", Some(access), |mapping: it, store| {
            let subject = store.data_mut().table.push(SubjectHandle(Some(service)))?;
            it.call_translate(store, subject)
        })
    }

    pub async fn reconcile(
        &self,
        access: Access,
        members: Vec<Member>,
    ) -> Result<Vec<Report>, Error> {
        let mut handed = Vec::new();
        call!(self, "reconcile", Some(access), |mapping: it, store| {
            for Member { service, goal, memo, unfinished } in members {
                let subject = store.data_mut().table.push(SubjectHandle(service))?;
                handed.push(mapping::Member { subject, goal, memo, unfinished });
            }
            it.call_reconcile(store, &handed)
        })
    }

    pub async fn configure(&self, access: Access) -> Result<Vec<(String, String)>, Error> {
        call!(self, "configure", Some(access), |mapping: it, store| it.call_configure(store))?
    }

    pub async fn survey(&self, access: Access) -> Result<Vec<InventoryItem>, Error> {
        call!(self, "survey", Some(access), |mapping: it, store| it.call_survey(store))?
    }

    pub async fn instances(&self, access: Access) -> Result<Vec<Presence>, Error> {
        call!(self, "instances", Some(access), |mapping: it, store| it.call_instances(store))?
    }

    fn store(&self, state: State) -> Store<State> {
        let mut store = Store::new(self.sandbox.linker.engine(), state);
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
