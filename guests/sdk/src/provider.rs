//! The one trait that an author implements.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::portable::{Mapped, Wish};
use crate::{
    Change, Cloud, Cluster, Description, Diagnostics, Error, Event, InventoryItem, Node,
    NodeReport, Outcome, Plan, Presence, Report, Result, Service, Summary,
};

/// One cloud's mapping. A pass runs `observe`, `plan`, the host's gate, `apply` and `report`.
pub trait Provider {
    /// The desired resources, as the vendor's own request bodies.
    type Spec: Serialize + DeserializeOwned;
    /// What the cloud holds for one member.
    type Observed;
    /// One write of a plan.
    type Step;

    fn describe() -> Description;

    /// Has no cloud access. `None` means "not mine". An error in `diagnostics` refuses the
    /// Service, and the spec is then dropped.
    fn translate(
        service: &Service,
        cluster: &dyn Cluster,
        diagnostics: &mut Diagnostics,
    ) -> Option<Translation<Self::Spec>>;

    /// What a portable annotation stands for here. `translate` then sees only the vendor's own.
    fn portable(_: &Wish, _: &Service) -> Mapped {
        Err("the module has no mapping for it")
    }

    /// Reads the cloud, and cannot write.
    fn observe(member: &Member<Self::Spec>, context: Context) -> Result<Self::Observed>;

    /// Pure: compares what is with what should be.
    fn plan(member: &Member<Self::Spec>, observed: &Self::Observed) -> Result<Plan<Self::Step>>;

    /// Makes the writes, and keeps `observed` up to date with them.
    fn apply(
        member: &Member<Self::Spec>,
        steps: Vec<Self::Step>,
        observed: &mut Self::Observed,
        context: Context,
    ) -> Result<()>;

    /// Says how things stand. It also runs after a failure, which then replaces its outcome.
    fn report(member: &Member<Self::Spec>, observed: &Self::Observed) -> Report;

    /// Override this to share reads among a group's members.
    fn observe_group(
        members: &[Member<Self::Spec>],
        context: Context,
    ) -> Vec<Result<Self::Observed>> {
        members.iter().map(|member| Self::observe(member, context)).collect()
    }

    /// Override this to batch the writes of a group's members.
    fn apply_group(
        work: Vec<Work<Self::Spec, Self::Observed, Self::Step>>,
        context: Context,
    ) -> Vec<Result<()>> {
        let apply =
            |work: Work<_, _, _>| Self::apply(work.member, work.steps, work.observed, context);
        work.into_iter().map(apply).collect()
    }

    /// Serves what belongs to no Service, such as routes. It calls `propose` once with its changes,
    /// and may write if that answers true. Describe [`Ability::Cluster`](crate::Ability).
    fn reconcile_cluster(_: Context, _propose: &dyn Fn(Vec<Change>) -> bool) -> Report {
        Report::new(Outcome::Stopped(described_but_missing("reconcile_cluster")))
    }

    /// Settings that only the cloud knows. Describe [`Ability::Configure`](crate::Ability).
    fn configure(_: Context) -> Result<Vec<(String, String)>> {
        Err(described_but_missing("configure"))
    }

    /// Everything, from a few list calls. Describe [`Ability::Survey`](crate::Ability).
    fn survey(_: Context) -> Result<Vec<InventoryItem>> {
        Err(described_but_missing("survey"))
    }

    /// One answer for each Node. Describe [`Ability::Instances`](crate::Ability).
    fn instances(_: &[Node], _: Context) -> Result<Vec<Presence>> {
        Err(described_but_missing("instances"))
    }
}

fn described_but_missing(method: &str) -> Error {
    Error::Bug(format!("the module describes `{method}` but does not implement it"))
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cluster: &'a dyn Cluster,
    pub cloud: &'a dyn Cloud,
}

#[derive(Debug)]
pub struct Translation<Spec> {
    /// Services with one key are reconciled together. `None` is a group of one.
    pub group: Option<String>,
    pub spec: Spec,
    pub summary: Summary,
    /// Input fields, each with its present meaning, that disrupt when they take a new one. Lost
    /// ports and changed source ranges need no entry.
    pub fragile: Vec<(String, String)>,
}

/// A Service in a pass.
#[derive(Debug)]
pub struct Member<Spec> {
    /// The input that the goal comes from: after a refusal, the last accepted one.
    pub service: Service,
    pub goal: Goal<Spec>,
    pub memo: Option<String>,
    /// An earlier pass began to create, delete or disrupt, and has not finished.
    pub unfinished: bool,
}

#[derive(Debug)]
pub enum Goal<Spec> {
    Serve(Spec),
    /// Change no setting, and plan only changes of [`Impact::Membership`](crate::Impact).
    FollowNodes,
    Delete,
}

/// The steps that the gate accepted for one member.
pub struct Work<'a, Spec, Observed, Step> {
    pub member: &'a Member<Spec>,
    pub steps: Vec<Step>,
    pub observed: &'a mut Observed,
}

impl Report {
    /// A report that says nothing but the outcome.
    pub fn new(outcome: Outcome) -> Self {
        Self {
            outcome,
            ingress: None,
            conditions: Vec::new(),
            events: Vec::new(),
            annotations: Vec::new(),
            memo: None,
            resources: None,
            nodes: Vec::new(),
        }
    }
}

impl NodeReport {
    pub fn warning(node: &str, reason: &str, message: &str) -> Self {
        let event = Event { warning: true, reason: reason.to_owned(), message: message.to_owned() };
        Self { name: node.to_owned(), conditions: Vec::new(), events: vec![event] }
    }
}
