//! Keeps one name served by its last good module, and moves on when a better one is offered.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use super::Tools;
use super::admission::{self, Objection};
use crate::cluster::{Events, MANAGER, config_maps};
use crate::controllers::{backoff, shadow};
use crate::model::{Grant, Key, approves, digest, names, short};
use crate::modules::store::{Candidate, Standing, State, Version, state_name};
use crate::modules::{Binding, Compiled, Entry, Module, Notice, Offer};

const FIRST_RETRY: Duration = Duration::from_secs(1);
/// The most orphans that the state lists.
const LISTED_ORPHANS: usize = 200;

pub struct Keeper {
    tools: Tools,
    events: Events,
    name: String,
    state: State,
    binding: Result<Arc<Binding>, String>,
    serving: Option<Arc<Module>>,
    overridden: HashSet<String>,
    /// The offer that was compiled last, so that a second look at it is cheap.
    compiled: Option<Compiled>,
    /// The digest, approval and grant that the candidate was last judged under.
    judged: Option<(String, bool, Option<Arc<Grant>>)>,
}

impl Keeper {
    pub fn new(tools: Tools, name: &str) -> Self {
        Self {
            events: tools.context.writer.events.of(MANAGER),
            tools,
            name: name.to_owned(),
            state: State::default(),
            binding: Err(String::new()),
            serving: None,
            overridden: HashSet::new(),
            compiled: None,
            judged: None,
        }
    }

    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Notice>) {
        self.state = loop {
            match self.tools.catalog.state(&self.name) {
                Ok(state) => break state,
                Err(cause) => self.publish(format!("{cause:#}")),
            }
            inbox.recv().await;
        };
        let (mut retries, mut retry_at) = (0, None);
        loop {
            let notice = match retry_at {
                Some(at) => timeout_at(at, inbox.recv()).await.ok().flatten(),
                None => inbox.recv().await,
            };
            if notice.is_none() {
                (retries, retry_at, self.judged) = (retries + 1, None, None);
            }
            let offered = self.state.candidate.as_ref().map(|it| it.digest.clone());
            let result = self.handle(notice.unwrap_or(Notice::Look)).await;
            if let Err(cause) = &result {
                warn!("module {}: {cause:#}", self.name);
                self.judged = None;
            }
            self.publish(self.why_none_serves(result.as_ref().err()));
            if self.state.candidate.as_ref().map(|it| &it.digest) != offered.as_ref() {
                (retries, retry_at) = (0, None);
            }
            if result.is_err() || self.is_unsettled() {
                retry_at.get_or_insert(Instant::now() + backoff::retry(FIRST_RETRY, retries));
            } else {
                (retries, retry_at) = (0, None);
            }
        }
    }

    /// Whether to look again unasked. What stands in the way may be in the cloud or a Secret,
    /// neither of which is watched, or have been a shortage of memory for the compiler.
    fn is_unsettled(&self) -> bool {
        let may_pass = |it: &Candidate| {
            self.serving.is_none() || matches!(it.standing, Standing::Waiting | Standing::Held)
        };
        self.state.problem.is_some() || self.state.candidate.as_ref().is_some_and(may_pass)
    }

    async fn handle(&mut self, notice: Notice) -> Result<()> {
        match notice {
            Notice::Look => {
                self.bind().await;
                self.restore().await;
                self.consider_offer().await?;
            }
            Notice::Fault { digest, subject } => self.roll_back(&digest, subject.as_ref()).await?,
            Notice::Orphans(mut ids) => {
                ids.truncate(LISTED_ORPHANS);
                if !ids.is_empty() && ids != self.state.orphans {
                    let message = format!(
                        "no Service claims these, which are left as they are: {}",
                        ids.join(", ")
                    );
                    self.warn("OrphanedResources", &message);
                }
                self.state.orphans = ids;
            }
        }
        self.store_state().await
    }

    /// The operator's grant applies at once. One that is broken leaves the last in place.
    async fn bind(&mut self) {
        let bound = match self.tools.catalog.grant(&self.name) {
            Ok(Some(grant)) if self.binding.as_ref().is_ok_and(|it| *it.grant == grant) => {
                return self.state.problem = None;
            }
            Ok(Some(grant)) => {
                Binding::new(grant, &self.tools.environment.for_module(&self.name)).await
            }
            Ok(None) => {
                self.binding = Err(String::new());
                Err(anyhow!(
                    "it has no grant: add the key {} to the ConfigMap {}",
                    self.name,
                    names::GRANTS_CONFIG_MAP
                ))
            }
            Err(cause) => Err(cause),
        };
        match bound {
            Ok(binding) => {
                if self.binding.is_ok() {
                    // A fault may now be the grant's doing, which no earlier module would mend.
                    self.state.previous = None;
                }
                self.tools.context.world.routing.note_grant(&self.name, &binding.grant);
                (self.binding, self.state.problem) = (Ok(binding), None);
            }
            Err(cause) if self.binding.is_ok() => {
                self.set_problem(format!("its earlier grant stays: {cause:#}"))
            }
            Err(cause) => self.binding = Err(format!("{cause:#}")),
        }
    }

    /// Brings the last good version back after a restart or under a new grant.
    async fn restore(&mut self) {
        let Some(version) = self.state.serving.clone() else { return };
        let is_current = |module: &Arc<Module>| {
            self.binding.as_ref().is_ok_and(|it| Arc::ptr_eq(it, &module.binding))
        };
        if self.serving.as_ref().is_some_and(is_current) {
            return;
        }
        match self.load(&version).await {
            Ok(module) => {
                self.state.serving = Some(Version::of(&module));
                self.serving = Some(module);
                self.publish(String::new());
            }
            Err(cause) => {
                self.serving = None;
                self.set_problem(format!("{cause:#}"));
            }
        }
    }

    async fn load(&self, version: &Version) -> Result<Arc<Module>> {
        let binding = self.binding.clone().map_err(|reason| anyhow!(reason))?;
        let compiled =
            match self.serving.as_ref().filter(|module| module.compiled.digest == version.digest) {
                Some(module) => module.compiled.clone(),
                None => {
                    Compiled::new(
                        &self.tools.sandbox,
                        &self.tools.catalog.load(&self.name, version).await?,
                    )
                    .await?
                }
            };
        // An approval does not carry over to the built-in module of a later binary.
        let approved = version.approved && compiled.digest == version.digest;
        Ok(Module::new(compiled, binding, approved))
    }

    async fn consider_offer(&mut self) -> Result<()> {
        let Some(offer) = self.tools.catalog.offer(&self.name) else {
            return self.consider_removal().await;
        };
        if let Some(serving) =
            self.state.serving.as_mut().filter(|serving| serving.digest == offer.digest)
        {
            // The same bytes may have moved into a ConfigMap, or out of one.
            let origin = offer.package?.origin;
            if let (true, [source]) = (serving.origin != origin, &offer.config_maps[..]) {
                self.tools.catalog.store_copy(&self.name, &offer.digest, source).await?;
            }
            serving.origin = origin;
            (self.state.candidate, self.compiled, self.judged) = (None, None, None);
            return Ok(());
        }

        let approved = self.tools.catalog.is_approved(&self.name, &offer.digest);
        let grant = self.binding.as_ref().ok().map(|binding| binding.grant.clone());
        let judged = Some((offer.digest.clone(), approved, grant));
        let rolled_back =
            |it: &Candidate| it.standing == Standing::RolledBack && it.digest == offer.digest;
        // An approval from before the rollback does not bring it back; a new one does.
        let stays_back = self.state.candidate.as_ref().is_some_and(rolled_back)
            && !self.has_own_approval(&offer.digest);
        if std::mem::replace(&mut self.judged, judged) == self.judged || stays_back {
            return Ok(());
        }

        let compiled = self.compile(&offer).await;
        let version = compiled.as_ref().ok().map(|compiled| compiled.description.version.clone());
        let origin = offer.package.as_ref().ok().map(|package| package.origin.clone());
        let verdict = match compiled {
            Ok(compiled) => {
                admission::admit(&self.tools, compiled, self.binding.clone(), self.serving.as_ref())
                    .await
            }
            Err(reason) => Err(Objection::new(Standing::Rejected, reason)),
        };
        match verdict {
            Ok(admitted) => {
                self.overridden = admitted.overridden;
                self.promote(admitted.module, &offer).await
            }
            Err(Objection { standing, reason }) => {
                self.set_candidate(Candidate {
                    digest: offer.digest,
                    version,
                    origin,
                    standing,
                    reason,
                })
                .await
            }
        }
    }

    async fn compile(&mut self, offer: &Offer) -> Result<Compiled, String> {
        let package = offer.package.as_ref().map_err(|cause| format!("{cause:#}"))?;
        let compiled = match self.compiled.take().filter(|compiled| compiled.digest == offer.digest)
        {
            Some(compiled) => Ok(Compiled { origin: package.origin.clone(), ..compiled }),
            None => Compiled::new(&self.tools.sandbox, package)
                .await
                .and_then(|it| it.provider(&self.name)),
        };
        self.compiled = compiled.as_ref().ok().cloned();
        compiled.map_err(|cause| format!("{cause:#}"))
    }

    /// Stores the module before it serves, so that a restart finds it.
    async fn promote(&mut self, module: Arc<Module>, offer: &Offer) -> Result<()> {
        if let [source] = &offer.config_maps[..] {
            self.tools.catalog.store_copy(&self.name, &offer.digest, source).await?;
        }
        let previous = self.state.serving.clone().filter(|_| self.serving.is_some());
        let state = State {
            serving: Some(Version::of(&module)),
            previous,
            candidate: None,
            problem: None,
            ..self.state.clone()
        };
        self.switch(state, Some(module.clone())).await?;
        for config in &offer.config_maps {
            self.events.normal(&**config, "ModuleServing", &format!("{} serves", module.title()));
        }
        Ok(())
    }

    async fn consider_removal(&mut self) -> Result<()> {
        let Some(serving) = &self.state.serving else {
            self.state = State::default();
            return Ok(());
        };
        let digest = digest(format!("remove {}", serving.digest));
        match admission::admit_removal(&self.tools, &self.name, &digest) {
            Ok(()) => self.switch(State::default(), None).await,
            Err(Objection { standing, reason }) => {
                self.set_candidate(Candidate {
                    digest,
                    version: None,
                    origin: None,
                    standing,
                    reason,
                })
                .await
            }
        }
    }

    /// Goes back only if that helps: a subject that trips both versions is no reason to.
    async fn roll_back(&mut self, digest: &str, subject: Option<&Key>) -> Result<()> {
        let faulty = self.state.serving.clone().filter(|serving| serving.digest == digest);
        let Some((faulty, previous)) = faulty.zip(self.state.previous.clone()) else {
            return Ok(());
        };
        let about = subject.map_or(shadow::NODES.to_owned(), Key::to_string);
        if self.overridden.contains(&about) {
            return Ok(());
        }
        let module = self
            .load(&Version { approved: false, ..previous })
            .await
            .context("could not roll back")?;
        if !shadow::copes_with(&self.tools.context.world, &module, subject).await {
            self.overridden.insert(about);
            return Ok(());
        }
        let reason = format!("it kept failing on {about}, so {} serves again", module.title());
        let Version { digest, version, origin, .. } = faulty;
        let candidate = Candidate {
            digest,
            version: Some(version),
            origin: Some(origin),
            standing: Standing::RolledBack,
            reason,
        };
        let state = State {
            serving: Some(Version::of(&module)),
            previous: None,
            candidate: Some(candidate),
            ..self.state.clone()
        };
        self.switch(state, Some(module)).await?;
        self.announce_candidate();
        Ok(())
    }

    async fn switch(&mut self, state: State, module: Option<Arc<Module>>) -> Result<()> {
        let catalog = self.tools.catalog.clone();
        catalog.store_state(&self.name, &state).await?;
        (self.state, self.serving, self.compiled, self.judged) = (state, module, None, None);
        self.publish(self.why_none_serves(None));
        // An approval on our own ConfigMap is good for one swap.
        if self.serving.is_some()
            && catalog.state_config_map(&self.name).is_some_and(|it| it.approval.is_some())
        {
            config_maps::annotate(
                &catalog.api,
                &state_name(&self.name),
                names::APPROVE_ANNOTATION,
                None,
            )
            .await?;
        }
        catalog.remove_unused_copies(&self.name, &self.state).await
    }

    fn has_own_approval(&self, digest: &str) -> bool {
        self.tools
            .catalog
            .state_config_map(&self.name)
            .is_some_and(|it| approves(it.approval.as_deref(), digest))
    }

    async fn store_state(&self) -> Result<()> {
        if !names::is_module_name(&self.name) {
            return Ok(());
        }
        self.tools.catalog.store_state(&self.name, &self.state).await
    }

    async fn set_candidate(&mut self, candidate: Candidate) -> Result<()> {
        if self.state.candidate.replace(candidate) != self.state.candidate {
            self.store_state().await?;
            self.announce_candidate();
        }
        Ok(())
    }

    fn announce_candidate(&self) {
        let Some(Candidate { digest, standing, reason, .. }) = &self.state.candidate else {
            return;
        };
        let remedy = match standing {
            Standing::Held => format!(" `wasm-ccm approve {}` lets it through.", self.name),
            _ => String::new(),
        };
        let message = format!(
            "module {} ({}) does not serve.{remedy} Cause: {reason}",
            self.name,
            short(digest)
        );
        self.warn(&format!("Module{standing:?}"), &message);
    }

    fn set_problem(&mut self, problem: String) {
        if self.state.problem.as_ref() != Some(&problem) {
            self.warn("ModuleProblem", &format!("module {}: {problem}", self.name));
            self.state.problem = Some(problem);
        }
    }

    /// On the operator's ConfigMap, or failing that on the one with the state.
    fn warn(&self, reason: &str, message: &str) {
        let mut targets = self.tools.catalog.config_maps(&self.name);
        if targets.is_empty() {
            targets.extend(self.tools.catalog.state_config_map(&self.name));
        }
        targets.iter().for_each(|config| self.events.warning(&**config, reason, message));
    }

    fn why_none_serves(&self, error: Option<&anyhow::Error>) -> String {
        let candidate = self.state.candidate.as_ref().map(|candidate| candidate.reason.clone());
        match self.state.problem.clone().or(candidate).or(error.map(|cause| format!("{cause:#}"))) {
            Some(reason) => format!("module {} cannot be used: {reason}", self.name),
            None => format!(
                "there is no module {0}: no ConfigMap has the label {1}={0}",
                self.name,
                names::MODULE_LABEL
            ),
        }
    }

    fn publish(&self, otherwise: String) {
        let entry = Entry {
            module: self.serving.clone().ok_or(otherwise),
            paused: self.tools.catalog.is_paused(&self.name),
        };
        self.tools.context.registry.set(&self.name, entry);
    }
}
