//! Translates a subject, and settles what a pass should bring about for it.

use std::sync::Arc;

use super::{Routing, Subject};
use crate::model::wit::{Diagnostic, Error, Goal, Severity, Summary, Translation};
use crate::model::{Ability, Record, Service, names};
use crate::modules::Session;

const MOST_GROUP_BYTES: usize = 512;

#[derive(Clone)]
pub struct Member {
    pub subject: Subject,
    pub group: String,
    /// The input that the goal comes from.
    pub input: Arc<Service>,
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

pub fn may_set(described: &[String], condition: &String) -> bool {
    described.contains(condition) && !condition.starts_with(names::PREFIX)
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
            goal: Goal::Delete,
            summary: None,
            diagnostics: Vec::new(),
            refusal: None,
            is_rerouted: false,
            subject,
        }
    }

    /// None if the module does not serve the subject.
    pub async fn prepare(session: &Session, routing: &Routing, subject: Subject) -> Option<Self> {
        let member = Self::leaving(subject);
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
        let translation = match translate(session, service.clone()).await {
            Ok(translation) => translation?,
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
                input: service,
                goal: Goal::Serve(desired.spec),
                summary: Some(desired.summary),
                ..member
            },
            None => {
                let errors = member.diagnostics.iter().filter(|it| it.severity == Severity::Error);
                let reasons: Vec<_> = errors.map(Diagnostic::line).collect();
                member.refused(session, service, Error::Input(reasons.join("; "))).await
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
            let kept = Arc::new(Service {
                input: accepted.on_ports_of(&service.input),
                ..Service::clone(&service)
            });
            if let Ok(Some(Translation { desired: Some(desired), .. })) =
                translate(session, kept.clone()).await
            {
                return Self {
                    input: kept,
                    goal: Goal::Serve(desired.spec),
                    summary: Some(desired.summary),
                    ..member
                };
            }
        }
        Self { input: service, goal: Goal::FollowNodes, ..member }
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|it| it.severity == Severity::Warning)
    }

    /// The same member, with nothing to do but follow the Nodes.
    pub fn following_nodes(&self) -> Option<Self> {
        let input =
            self.subject.staying_service().filter(|_| self.goal != Goal::FollowNodes)?.clone();
        Some(Self { input, goal: Goal::FollowNodes, ..self.clone() })
    }

    /// Its record so far, or a first one.
    pub fn record(&self, held: Option<Arc<Record>>, module: &str) -> Record {
        held.map(Arc::unwrap_or_clone).unwrap_or_else(|| Record {
            uid: self.input.uid.clone(),
            module: module.to_owned(),
            group: self.group.clone(),
            class: self.input.input.class.clone(),
            ..Record::default()
        })
    }
}
