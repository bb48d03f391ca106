//! The offline half of the pipeline: policies mutate, the provider translates, policies validate.

use std::sync::Arc;

use kube::core::SelectorExt;

use super::member::translate;
use crate::model::wit::{Diagnostic, Error, Mutation, Severity, Summary, Translation};
use crate::model::{Ability, Description, Pairs, Service, clip};
use crate::modules::Session;
use crate::modules::policy::{Mode, Policy};
use crate::sandbox::{Guest, Review};

pub const VIOLATION: &str = "PolicyViolation";
/// The reason of a diagnostic that says that a policy could not judge.
pub const UNAVAILABLE: &str = "PolicyUnavailable";
/// The reason of a diagnostic that is only put on record.
pub const AUDIT: &str = "PolicyAudit";
const MOST_ANSWERS: usize = 64;

pub struct Screened {
    /// The Service as it was translated.
    pub service: Arc<Service>,
    pub mutations: Vec<Mutation>,
    /// With what the policies say among its diagnostics.
    pub translation: Translation,
}

/// The policies that apply to one Service, and what they may know.
pub struct Screening<'a> {
    session: &'a Session,
    policies: Vec<&'a Policy>,
    /// An error if the namespace is not known yet.
    labels: Result<Pairs, String>,
    /// What a vendor's controller wrote back before a take-over.
    inherited: &'a Pairs,
}

/// The annotations that may be the vendor's controller's, for a Service that it has served.
pub fn inheritable(service: &Service, description: &Description) -> Pairs {
    let mut annotations = service.input.annotations.clone();
    annotations
        .retain(|key, _| description.annotations.iter().any(|it| it.inherited && it.key == *key));
    annotations
}

impl<'a> Screening<'a> {
    pub async fn new(
        session: &'a Session,
        policies: &'a [Arc<Policy>],
        namespace: &str,
        inherited: &'a Pairs,
    ) -> Self {
        let labels = match policies.is_empty() {
            true => Ok(Pairs::new()),
            false => {
                session.view.namespace_labels(namespace).await.map_err(|cause| format!("{cause:#}"))
            }
        };
        let selects = |policy: &&Policy| {
            labels.as_ref().map_or(true, |labels| policy.selector.matches(labels))
        };
        Self {
            session,
            policies: policies.iter().map(|it| &**it).filter(selects).collect(),
            labels,
            inherited,
        }
    }

    /// None if the provider does not serve the Service, which is then no policy's business.
    pub async fn run(&self, written: &Service) -> Result<Option<Screened>, Error> {
        let (mut mutations, mut said) = (Vec::new(), Vec::new());
        for policy in &self.policies {
            let service = Arc::new(written.effective(&mutations, self.inherited));
            match self.mutations_of(policy, service.clone(), &mutations).await {
                Ok(wanted) if policy.mode == Mode::Enforce => mutations.extend(wanted),
                Ok(wanted) => said.extend(wanted.iter().map(|it| not_made(policy, it))),
                Err(cause) => said.push(unavailable(policy, &cause)),
            }
        }
        let service = Arc::new(written.effective(&mutations, self.inherited));
        let Some(mut translation) = translate(self.session, service.clone()).await? else {
            return Ok(None);
        };
        if let Some(desired) = &translation.desired {
            said.extend(self.validate(&service, &mutations, &desired.spec, &desired.summary).await);
        }
        translation.desired.take_if(|_| said.iter().any(|it| it.severity == Severity::Error));
        translation.diagnostics.extend(said);
        Ok(Some(Screened { service, mutations, translation }))
    }

    pub async fn validate(
        &self,
        service: &Service,
        mutations: &[Mutation],
        spec: &str,
        summary: &Summary,
    ) -> Vec<Diagnostic> {
        let judges = self
            .policies
            .iter()
            .filter_map(|&policy| Some((policy, self.guest(policy, Ability::Validate).ok()??)));
        let judges: Vec<_> = judges.collect();
        if judges.is_empty() {
            return Vec::new();
        }
        let mut service = service.clone();
        service.input.annotations.retain(|key, value| self.inherited.get(key) != Some(value));
        let (service, exposure) = (Arc::new(service), Some((Arc::from(spec), summary.clone())));

        let mut said = Vec::new();
        for (policy, guest) in judges {
            match guest
                .validate(
                    Review { exposure: exposure.clone(), ..self.review(policy, mutations) },
                    service.clone(),
                )
                .await
            {
                Ok(violations) => {
                    said.extend(violations.into_iter().take(MOST_ANSWERS).map(|it| {
                        let verdict =
                            if policy.mode == Mode::Enforce { "denied by" } else { "against" };
                        let message = format!(
                            "{verdict} the policy {}: {}. Remedy: {}",
                            policy.name, it.reason, it.remedy
                        );
                        diagnostic(policy, it.field, &message, VIOLATION)
                    }))
                }
                Err(error) => said.push(unavailable(policy, error.message())),
            }
        }
        said
    }

    /// Only those that change something.
    async fn mutations_of(
        &self,
        policy: &Policy,
        service: Arc<Service>,
        earlier: &[Mutation],
    ) -> Result<Vec<Mutation>, String> {
        let Some(guest) = self.guest(policy, Ability::Mutate)? else { return Ok(Vec::new()) };
        let asked = guest.mutate(self.review(policy, earlier), service.clone()).await;
        let mut wanted = asked.map_err(|error| error.message().to_owned())?;
        if wanted.len() > MOST_ANSWERS
            || wanted
                .iter()
                .any(|it| it.key.len() + it.value.as_ref().map_or(0, String::len) > 4096)
        {
            return Err("its mutations are too many or too large".to_owned());
        }
        let mut annotations = service.input.annotations.clone();
        // A forced value that is there already must still not give way.
        let pins = |mutation: &Mutation| {
            mutation.forced
                && policy.mode == Mode::Enforce
                && service.yielding.contains(&mutation.key)
        };
        wanted.retain(|mutation| mutation.apply(&mut annotations) || pins(mutation));
        Ok(wanted)
    }

    /// None if the policy does not do that.
    fn guest(&self, policy: &'a Policy, ability: Ability) -> Result<Option<&'a Guest>, String> {
        let compiled = self.labels.as_ref().and(policy.compiled.as_ref()).map_err(String::clone)?;
        Ok(compiled.description.can(ability).then_some(&compiled.guest))
    }

    fn review(&self, policy: &Policy, mutations: &[Mutation]) -> Review {
        let annotations = self.session.module.description().annotations.iter();
        Review {
            settings: policy.settings.clone(),
            namespace_labels: self.labels.clone().into_iter().flatten().collect(),
            module: self.session.module.name().to_owned(),
            references: annotations
                .filter_map(|it| Some((it.key.clone(), it.names.clone()?)))
                .collect(),
            mutated: mutations.iter().map(|mutation| mutation.key.clone()).collect(),
            exposure: None,
        }
    }
}

fn unavailable(policy: &Policy, cause: &str) -> Diagnostic {
    let message = format!(
        "the policy {} cannot judge this Service: {cause}. Remedy: mend or delete the policy",
        policy.name
    );
    diagnostic(policy, "policy".to_owned(), &message, UNAVAILABLE)
}

fn not_made(policy: &Policy, mutation: &Mutation) -> Diagnostic {
    let change = mutation
        .value
        .as_ref()
        .map_or("remove it".to_owned(), |value| format!("set it to {value:?}"));
    diagnostic(
        policy,
        mutation.key.clone(),
        &format!("if enforced, the policy {} would {change}", policy.name),
        VIOLATION,
    )
}

fn diagnostic(policy: &Policy, field: String, message: &str, reason: &str) -> Diagnostic {
    Diagnostic {
        severity: if policy.mode == Mode::Enforce { Severity::Error } else { Severity::Warning },
        field: clip(&field, 320),
        message: clip(message, 1000),
        reason: Some(if policy.mode == Mode::Audit { AUDIT } else { reason }.to_owned()),
        condition: None,
    }
}
