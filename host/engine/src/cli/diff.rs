//! The output of `plan`, as JSON and as coloured text.

use std::fmt::Write;

use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;
use serde_json::Value;

use crate::model::wit::{self, Error, Impact, Outcome};
use crate::reconcile::{Conclusion, Decision};

const CLUSTER: &str = "Cluster";
const BOLD: Style = Style::new().bold();
const ADDED: Style = AnsiColor::Green.on_default();
const CHANGED: Style = AnsiColor::Yellow.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();
const ALARM: Style = REMOVED.bold();

#[derive(Default, Serialize)]
pub struct Diff {
    pub results: Vec<Entry>,
    /// Cloud ids of this cluster that no Service claims.
    pub orphans: Vec<String>,
    /// Modules that could not plan at all.
    pub errors: Vec<String>,
}

#[derive(Serialize)]
pub struct Entry {
    kind: &'static str,
    namespace: String,
    name: String,
    module: String,
    served: bool,
    /// What the load balancer would expose.
    summary: Option<wit::Summary>,
    changes: Vec<Change>,
    /// The digest that the controller would wait to have approved.
    held: Option<String>,
    paused: bool,
    refusal: Option<String>,
    error: Option<String>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Change {
    verb: &'static str,
    resource: String,
    disruptive: bool,
    fields: Vec<Field>,
}

#[derive(Serialize)]
struct Field {
    path: String,
    before: Option<Value>,
    after: Option<Value>,
}

impl Entry {
    pub fn new(conclusion: Conclusion, module: &str, module_paused: bool) -> Self {
        let member = &conclusion.member;
        let errors = || member.refusal.iter().chain(conclusion.failure());
        let first = |input| {
            errors()
                .find(|it| matches!(it, Error::Input(_)) == input)
                .map(|it| it.message().to_owned())
        };
        Self {
            kind: if member.subject.is_cluster() { CLUSTER } else { "Service" },
            namespace: member.subject.key.namespace.clone(),
            name: member.subject.key.name.clone(),
            module: module.to_owned(),
            served: conclusion.report.outcome != Outcome::NotMine,
            summary: conclusion
                .decided
                .as_ref()
                .and_then(|it| it.proposal.summary.clone())
                .or(member.summary.clone()),
            changes: conclusion.changes().iter().map(Change::new).collect(),
            held: match conclusion.decision() {
                Some(Decision::Held(digest)) => Some(digest.clone()),
                _ => None,
            },
            paused: module_paused
                || member.subject.own_service().is_some_and(|service| service.paused),
            refusal: first(true),
            error: first(false),
            warnings: member.warnings().map(wit::Diagnostic::line).collect(),
        }
    }

    fn write(&self, text: &mut String) -> Result<()> {
        let mut body = String::new();
        let mut heading = None;
        for change in &self.changes {
            if heading.replace((change.verb, &change.resource)) != heading {
                let (style, sign) = look(change.verb != "create", change.verb != "delete");
                let alarm = if change.fields.is_empty() { change.alarm() } else { String::new() };
                writeln!(
                    body,
                    "  {style}{sign} {} {}{style:#}{alarm}",
                    change.verb, change.resource
                )?;
            }
            for Field { path, before, after } in &change.fields {
                let (style, sign) = look(before.is_some(), after.is_some());
                let values: Vec<_> = before.iter().chain(after).map(Value::to_string).collect();
                writeln!(
                    body,
                    "      {style}{sign} {path}: {}{style:#}{}",
                    values.join(" -> "),
                    change.alarm()
                )?;
            }
        }
        let waits = !self.changes.is_empty() && self.paused;
        let notes = [
            (
                CHANGED,
                "held",
                self.held.as_ref().map(|digest| format!("until plan {digest} is approved")),
            ),
            (CHANGED, "paused", waits.then(|| "these changes wait".to_owned())),
            (
                CHANGED,
                "not served",
                (!self.served).then(|| "the module leaves it to another controller".to_owned()),
            ),
            (ALARM, "refused", self.refusal.clone()),
            (ALARM, "error", self.error.clone()),
        ];
        let warnings =
            self.warnings.iter().map(|warning| (CHANGED, "warning", Some(warning.clone())));
        for (style, label, note) in notes.into_iter().chain(warnings) {
            note.map(|note| writeln!(body, "  {style}{label}:{style:#} {note}")).transpose()?;
        }
        if !body.is_empty() {
            let name = if self.kind == CLUSTER {
                String::new()
            } else {
                format!(" {}/{}", self.namespace, self.name)
            };
            writeln!(text, "{BOLD}{}{name}{BOLD:#} ({})\n{body}", self.kind, self.module)?;
        }
        Ok(())
    }
}

fn look(exists_before: bool, exists_after: bool) -> (Style, char) {
    match (exists_before, exists_after) {
        (false, _) => (ADDED, '+'),
        (true, true) => (CHANGED, '~'),
        (true, false) => (REMOVED, '-'),
    }
}

impl Change {
    fn new(change: &wit::Change) -> Self {
        let value = |json: &Option<String>| {
            json.as_ref()
                .map(|json| serde_json::from_str(json).unwrap_or_else(|_| json.as_str().into()))
        };
        let mut fields = Vec::new();
        for field in &change.fields {
            match (field.path.as_str(), value(&field.before), value(&field.after)) {
                // A create shows its whole body.
                ("", None, Some(Value::Object(body))) => {
                    fields.extend(body.into_iter().map(|(path, value)| Field {
                        path,
                        before: None,
                        after: Some(value),
                    }));
                }
                (path, before, after) => {
                    fields.push(Field { path: path.to_owned(), before, after })
                }
            }
        }
        Self {
            verb: change.verb.as_str(),
            resource: change.target.clone(),
            disruptive: change.impact == Impact::Disruptive,
            fields,
        }
    }

    fn alarm(&self) -> String {
        if self.disruptive { format!("  {ALARM}(disruptive){ALARM:#}") } else { String::new() }
    }
}

impl Diff {
    pub fn has_changes(&self) -> bool {
        self.results.iter().any(|entry| !entry.changes.is_empty())
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty() || self.results.iter().any(|entry| entry.error.is_some())
    }

    pub fn text(&self) -> Result<String> {
        let mut text = String::new();
        self.results.iter().try_for_each(|entry| entry.write(&mut text))?;
        for id in &self.orphans {
            writeln!(
                text,
                "{CHANGED}orphan:{CHANGED:#} no Service claims {id}, which is left as it is"
            )?;
        }
        for error in &self.errors {
            writeln!(text, "{ALARM}error:{ALARM:#} {error}")?;
        }
        let count =
            |test: fn(&Entry) -> bool| self.results.iter().filter(|entry| test(entry)).count();
        writeln!(
            text,
            "{BOLD}Services: {}{BOLD:#}; to change: {}; disruptive: {}; refused: {}; not checked: {}",
            count(|entry| entry.kind != CLUSTER),
            count(|entry| !entry.changes.is_empty()),
            count(|entry| entry.changes.iter().any(|change| change.disruptive)),
            count(|entry| entry.refusal.is_some()),
            count(|entry| entry.error.is_some()),
        )?;
        Ok(text)
    }
}
