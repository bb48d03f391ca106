//! Compiles a component, and links it as a provider or as a policy.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use wasmtime::component::{HasSelf, Linker};

use super::bindings::policy::PolicyPre;
use super::bindings::policy::wasm_ccm::module::review;
use super::bindings::{Provider, ProviderPre};
use super::limits::Clock;
use super::state::State;
use super::{Guest, compiler};

const MAPPING: &str = "wasm-ccm:module/mapping";
const RULES: &str = "wasm-ccm:module/rules";
const WIT_VERSION: &str = "0.1";

pub struct Sandbox {
    pub(super) linker: Linker<State>,
    pub(super) clock: Clock,
    pub(super) cpu_limit: Duration,
    /// By digest, so that new settings, or a second user, cost no compile.
    in_use: Mutex<HashMap<String, Weak<SharedCode>>>,
}

pub(super) type SharedCode = OnceCell<Linked>;

pub(super) enum Linked {
    Provider(ProviderPre<State>),
    Policy(PolicyPre<State>),
}

impl Sandbox {
    pub fn new(cpu_limit: Duration) -> Result<Arc<Self>> {
        let engine = compiler::engine()?;
        let mut linker = Linker::new(&engine);
        Provider::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        review::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        Ok(Arc::new(Self {
            linker,
            clock: Clock::start(&engine),
            cpu_limit,
            in_use: Mutex::default(),
        }))
    }

    /// Runs on a thread of its own, so that passes go on meanwhile.
    pub async fn compile(self: &Arc<Self>, wasm: Arc<[u8]>, digest: &str) -> Result<Guest> {
        let (sandbox, code) = (self.clone(), self.code_of(digest));
        let link = move || {
            let linked = sandbox.link(&wasm);
            crate::memory::release();
            linked
        };
        code.get_or_try_init(|| async { tokio::task::spawn_blocking(link).await? }).await?;
        Ok(Guest { sandbox: self.clone(), code })
    }

    fn code_of(&self, digest: &str) -> Arc<SharedCode> {
        let mut in_use = self.in_use.lock();
        in_use.retain(|_, code| code.strong_count() > 0);
        let code = in_use.get(digest).and_then(Weak::upgrade).unwrap_or_default();
        in_use.insert(digest.to_owned(), Arc::downgrade(&code));
        code
    }

    fn link(&self, wasm: &[u8]) -> Result<Linked> {
        let engine = self.linker.engine();
        ensure!(wasm.starts_with(b"\0asm"), "it is not WebAssembly");
        ensure!(!wasm.starts_with(b"\0asm\x01"), "it is a core module, not a component");
        let component = compiler::compile(engine, wasm)?;

        let signature = component.component_type();
        let export = signature
            .exports(engine)
            .filter_map(|(name, _)| name.split_once('@'))
            .find(|(name, _)| [MAPPING, RULES].contains(name));
        let (interface, version) =
            export.with_context(|| format!("it does not export {MAPPING} or {RULES}"))?;
        ensure!(
            version.strip_prefix(WIT_VERSION).is_some_and(|patch| patch.starts_with('.')),
            "it was built for WIT version {version}, and this controller takes {WIT_VERSION}.x"
        );
        let linked = self.linker.instantiate_pre(&component).and_then(|prepared| match interface {
            MAPPING => ProviderPre::new(prepared).map(Linked::Provider),
            _ => PolicyPre::new(prepared).map(Linked::Policy),
        });
        linked.map_err(|cause| anyhow!("it does not fit this controller's WIT: {cause:#}"))
    }
}
