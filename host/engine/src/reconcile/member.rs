//! Translates a subject, and settles what a pass should bring about for it.

use std::sync::Arc;

use super::screening::{AUDIT, Screened, Screening};
use super::{Routing, Subject};
use crate::model::wit::{Diagnostic, Error, Goal, Mutation, Severity, Summary, Translation};
use crate::model::{Ability, Mapping, Pairs, Record, Service, names};
use crate::modules::policy::PolicySet;
use crate::modules::{Module, Session};

const MOST_GROUP_BYTES: usize = 512;

#[derive(Clone)]
pub struct Member {
    pub subject: Subject,
    pub group: String,
    /// The input that the goal comes from.
    pub input: Arc<Service>,
    /// What policies made of the annotations. `input` has them applied.
    pub mutations: Vec<Mutation>,
    pub inherited: Pairs,
    pub goal: Goal,
    pub summary: Option<Summary>,
    pub diagnostics: Vec<Diagnostic>,
    /// Why the current input is not served.
    pub refusal: Option<Error>,
    /// Its load balancer would go because the operator chose another default module.
    pub is_rerouted: bool,
}

/// The module's translation, checked. None means "not mine".
pub async fn translate(
    session: &Session,
    service: Arc<Service>,
) -> Result<Option<Translation>, Error> {
    let Some(mut translation) = session.guest().translate(session.offline(), service).await? else {
        return Ok(None);
    };
    let broken = |rule: &str| Err(Error::Bug(format!("the module failed in translate: {rule}")));
    if translation.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
        translation.desired = None;
    } else if translation.desired.is_none() {
        return broken("it refused without an error that says why");
    }
    let described = &session.module.description().conditions;
    if translation
        .diagnostics
        .iter()
        .flat_map(|it| &it.condition)
        .any(|it| !may_set(described, &it.kind))
    {
        return broken("a diagnostic has a condition that it does not describe");
    }
    if translation.group.as_ref().is_some_and(|group| group.len() > MOST_GROUP_BYTES) {
        return broken("its group key is too long");
    }
    Ok(Some(translation))
}

fn is_audit(diagnostic: &Diagnostic) -> bool {
    diagnostic.reason.as_deref() == Some(AUDIT)
}

pub fn may_set(described: &[String], condition: &String) -> bool {
    described.contains(condition) && !condition.starts_with(names::PREFIX)
}

pub fn refusal(diagnostics: &[Diagnostic]) -> Error {
    let errors = diagnostics.iter().filter(|it| it.severity == Severity::Error);
    Error::Input(errors.map(Diagnostic::line).collect::<Vec<_>>().join("; "))
}

impl Member {
    /// A member whose load balancer is to go.
    pub fn leaving(subject: Subject) -> Self {
        Self {
            group: subject
                .record
                .as_ref()
                .map_or_else(|| subject.key.to_string(), |record| record.group.clone()),
            input: subject.as_accepted(),
            mutations: Vec::new(),
            inherited: Pairs::new(),
            goal: Goal::Delete,
            summary: None,
            diagnostics: Vec::new(),
            refusal: None,
            is_rerouted: false,
            subject,
        }
    }

    /// None if the module does not serve the subject.
    pub async fn prepare(
        session: &Session,
        routing: &Routing,
        policies: &PolicySet,
        subject: Subject,
    ) -> Option<Self> {
        let inherited = subject.inherited(session.module.description());
        let member = Self { inherited: inherited.clone(), ..Self::leaving(subject) };
        if member.subject.is_cluster() {
            let serves = session.module.description().can(Ability::Cluster);
            return serves.then(|| Self { goal: Goal::Serve("null".to_owned()), ..member });
        }
        let Some(service) = member.subject.staying_service().cloned() else { return Some(member) };
        if routing.module_for_class(service.input.class.as_deref()).as_deref()
            != Some(session.module.name())
        {
            return Some(Self { is_rerouted: true, ..member });
        }
        let screening = Screening::new(session, policies, &service.key.namespace, &inherited).await;
        let Screened { service: input, mutations, translation } =
            match screening.run(&service).await {
                Ok(screened) => screened?,
                Err(error) => return Some(member.refused(session, service, error).await),
            };

        let group = translation.group.unwrap_or_else(|| member.subject.key.to_string());
        let moves = member.subject.record.is_some() && group != member.group;
        let member = Self {
            diagnostics: translation.diagnostics,
            group: if moves { member.group } else { group },
            ..member
        };
        Some(match translation.desired {
            // It leaves its old group first, and joins the new one once its record is gone.
            Some(_) if moves => member,
            Some(desired) => Self {
                input,
                mutations,
                goal: Goal::Serve(desired.spec),
                summary: Some(desired.summary),
                ..member
            },
            None => {
                let reason = refusal(&member.diagnostics);
                member.refused(session, service, reason).await
            }
        })
    }

    /// A refusal takes nothing down: the last accepted settings stay, or failing those the
    /// cloud's, and both follow the Nodes.
    async fn refused(self, session: &Session, service: Arc<Service>, reason: Error) -> Self {
        let member = Self { refusal: Some(reason), ..self };
        if let Some(accepted) =
            member.subject.record.as_ref().and_then(|record| record.accepted.as_ref())
        {
            let mutations = member.subject.accepted_mutations().to_vec();
            let kept =
                Service { input: accepted.on_ports_of(&service.input), ..Service::clone(&service) };
            let kept = Arc::new(kept.effective(&mutations, &member.inherited));
            if let Ok(Some(Translation { desired: Some(desired), .. })) =
                translate(session, kept.clone()).await
            {
                return Self {
                    input: kept,
                    mutations,
                    goal: Goal::Serve(desired.spec),
                    summary: Some(desired.summary),
                    ..member
                };
            }
        }
        Self { input: service, goal: Goal::FollowNodes, ..member }
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|it| it.severity == Severity::Warning && !is_audit(it))
    }

    pub fn audits(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|it| is_audit(it))
    }

    pub fn mapping(&self, module: &Module) -> Mapping {
        Mapping { mutations: self.mutations.clone(), ..module.mapping.clone() }
    }

    /// The same member, with nothing to do but follow the Nodes.
    pub fn following_nodes(&self) -> Option<Self> {
        let service = self.subject.staying_service().filter(|_| self.goal != Goal::FollowNodes)?;
        let input = Arc::new(service.effective(self.subject.accepted_mutations(), &self.inherited));
        Some(Self { input, goal: Goal::FollowNodes, ..self.clone() })
    }

    /// Its record so far, or a first one.
    pub fn record(&self, held: Option<Arc<Record>>, module: &str) -> Record {
        held.map(Arc::unwrap_or_clone).unwrap_or_else(|| Record {
            uid: self.input.uid.clone(),
            module: module.to_owned(),
            group: self.group.clone(),
            class: self.input.input.class.clone(),
            inherited: self.inherited.clone(),
            ..Record::default()
        })
    }
}
