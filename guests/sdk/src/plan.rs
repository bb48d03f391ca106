//! The writes that a pass intends, each as a description for the host and a step for `apply`.

use serde::Serialize;

use crate::cloud::to_json;
use crate::{Change, FieldChange, Impact, Summary, Verb};

#[derive(Debug)]
pub struct Plan<Step> {
    pub changes: Vec<Change>,
    pub steps: Vec<Step>,
    /// Replaces the summary of `translate`, where only the cloud knows what it enforces.
    pub summary: Option<Summary>,
    /// Stored before the first write, so that it outlives a crash.
    pub memo: Option<String>,
    /// The vendor's finalizers that the subject must carry; when deleting, those to release.
    pub finalizers: Vec<String>,
}

impl<Step> Default for Plan<Step> {
    fn default() -> Self {
        Self {
            changes: Vec::new(),
            steps: Vec::new(),
            summary: None,
            memo: None,
            finalizers: Vec::new(),
        }
    }
}

impl<Step> Plan<Step> {
    /// Adds a step with the changes that it makes. With none, there is no step either.
    pub fn push(&mut self, step: Step, changes: impl IntoIterator<Item = Change>) {
        let before = self.changes.len();
        self.changes.extend(changes);
        if self.changes.len() > before {
            self.steps.push(step);
        }
    }
}

impl Change {
    /// Shows the whole request body.
    pub fn create(target: &str, body: &impl Serialize) -> Self {
        Self::new(Verb::Create, target, Impact::Safe).field("", None, Some(to_json(body)))
    }

    pub fn update(target: &str, impact: Impact) -> Self {
        Self::new(Verb::Update, target, impact)
    }

    pub fn delete(target: &str) -> Self {
        Self::new(Verb::Delete, target, Impact::Disruptive)
    }

    pub fn changed<T: Serialize + ?Sized>(self, path: &str, before: &T, after: &T) -> Self {
        self.field(path, Some(to_json(before)), Some(to_json(after)))
    }

    pub fn added(self, path: &str, value: &impl Serialize) -> Self {
        self.field(path, None, Some(to_json(value)))
    }

    pub fn removed(self, path: &str, value: &impl Serialize) -> Self {
        self.field(path, Some(to_json(value)), None)
    }

    fn new(verb: Verb, target: &str, impact: Impact) -> Self {
        Self { verb, target: target.to_owned(), fields: Vec::new(), impact }
    }

    fn field(mut self, path: &str, before: Option<String>, after: Option<String>) -> Self {
        self.fields.push(FieldChange { path: path.to_owned(), before, after });
        self
    }
}
