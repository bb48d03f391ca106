//! `wasm-ccm module list` and `wait`, which read the state that the controller stores.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::flags::{ClusterFlags, duration};
use super::{TextOrJson, print, print_json};
use crate::cluster::client;
use crate::model::{approves, short};
use crate::modules::package::Origin;
use crate::modules::store::{Candidate, Standing, State};
use crate::modules::{BuiltIn, Catalog};

#[derive(Args)]
pub struct List {
    /// The output's format
    #[arg(short, long, value_enum, default_value = "text")]
    output: TextOrJson,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Args)]
pub struct Wait {
    /// The module's name
    name: String,
    /// How long to wait before giving up with exit 1
    #[arg(long, default_value = "2m", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Serialize)]
struct Row {
    name: String,
    source: String,
    version: Option<String>,
    digest: Option<String>,
    state: String,
    reason: Option<String>,
    orphans: Vec<String>,
}

async fn catalog(cluster: &ClusterFlags, built_in: &'static [BuiltIn]) -> Result<Arc<Catalog>> {
    Catalog::watch(&client::read_only(cluster.config().await?)?, &cluster.namespace, built_in).await
}

pub async fn list(arguments: List, built_in: &'static [BuiltIn]) -> Result<u8> {
    let catalog = catalog(&arguments.cluster, built_in).await?;
    let mut names = catalog.names();
    names.extend(built_in.iter().filter(|it| !it.is_policy).map(|module| module.name.to_owned()));
    names.extend(catalog.policy_ids());
    let mut all = Vec::new();
    for name in &names {
        all.extend(rows(&catalog, name)?);
    }
    match arguments.output {
        TextOrJson::Json => print_json(&serde_json::json!({"modules": all}))?,
        TextOrJson::Text => print(&table(&all)?)?,
    }
    Ok(0)
}

fn rows(catalog: &Catalog, name: &str) -> Result<Vec<Row>> {
    let state = catalog.state(name)?;
    let offered: Vec<_> = catalog
        .config_maps(name)
        .iter()
        .map(|it| Origin::ConfigMap(it.key.name.clone()).to_string())
        .collect();
    let row = |source: String, state: &str| Row {
        name: name.to_owned(),
        source,
        version: None,
        digest: None,
        state: state.to_owned(),
        reason: None,
        orphans: Vec::new(),
    };
    let judged = !matches!(progress(catalog, name, &state), Progress::Unseen);
    let mut rows = Vec::new();
    if let Some(serving) = state.serving {
        let word = match (&state.problem, catalog.is_paused(name)) {
            (Some(_), _) => "Impaired",
            (None, true) => "Paused",
            (None, false) => "Serving",
        };
        let (version, digest) = (Some(serving.version), Some(serving.digest));
        rows.push(Row {
            version,
            digest,
            reason: state.problem,
            orphans: state.orphans,
            ..row(serving.origin.to_string(), word)
        });
    }
    match state.candidate.filter(|_| judged) {
        Some(Candidate { digest, version, origin, standing, reason }) => {
            let source = origin.map_or_else(|| offered.join(","), |origin| origin.to_string());
            rows.push(Row {
                version,
                digest: Some(digest),
                reason: Some(reason),
                ..row(source, &format!("{standing:?}"))
            });
        }
        None if !judged && !offered.is_empty() => {
            rows.push(Row {
                digest: catalog.offered_digest(name),
                ..row(offered.join(","), "Pending")
            });
        }
        None if rows.is_empty() => rows.push(row(Origin::BuiltIn.to_string(), "Unused")),
        None => {}
    }
    Ok(rows)
}

fn table(rows: &[Row]) -> Result<String> {
    let mut lines =
        vec![["NAME", "SOURCE", "VERSION", "DIGEST", "STATE", "REASON"].map(str::to_owned)];
    for row in rows {
        let orphans =
            (!row.orphans.is_empty()).then(|| format!("orphans: {}", row.orphans.join(", ")));
        let notes: Vec<_> = row.reason.iter().cloned().chain(orphans).collect();
        let (version, digest) =
            (row.version.as_deref().unwrap_or("-"), row.digest.as_deref().map_or("-", short));
        let source = if row.source.is_empty() { "-" } else { &row.source };
        lines.push(
            [&row.name, source, version, digest, &row.state, &notes.join("; ")].map(str::to_owned),
        );
    }
    let widths: [_; 6] = std::array::from_fn(|column| {
        lines.iter().map(|line| line[column].len()).max().unwrap_or(0)
    });
    let mut text = String::new();
    for line in &lines {
        let cells: Vec<_> =
            line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(text, "{}", cells.join("  ").trim_end())?;
    }
    Ok(text)
}

/// How far the controller has come with what is offered now.
enum Progress {
    Unseen,
    Serving(String),
    Waiting(String),
    Stopped(String),
}

fn progress(catalog: &Catalog, name: &str, state: &State) -> Progress {
    let offer = catalog.offered_digest(name);
    // The controller's binary may be another than this one, so a built-in module has no digest to match.
    let is_offered = |digest: &str, origin: Option<&Origin>| match &offer {
        Some(offer) => offer == digest,
        None => origin.is_none_or(|origin| *origin == Origin::BuiltIn),
    };
    if let Some(serving) =
        state.serving.as_ref().filter(|it| is_offered(&it.digest, Some(&it.origin)))
    {
        return match &state.problem {
            Some(problem) => Progress::Waiting(problem.clone()),
            None => Progress::Serving(format!(
                "{name} {} ({}) serves",
                serving.version,
                short(&serving.digest)
            )),
        };
    }
    let Some(candidate) =
        state.candidate.as_ref().filter(|it| is_offered(&it.digest, it.origin.as_ref()))
    else {
        return Progress::Unseen;
    };
    let text = format!(
        "{name} ({}) is {:?}: {}",
        short(&candidate.digest),
        candidate.standing,
        candidate.reason
    );
    let approved_anew = catalog
        .state_config_map(name)
        .is_some_and(|it| approves(it.approval.as_deref(), &candidate.digest));
    match candidate.standing {
        Standing::Waiting => Progress::Waiting(text),
        Standing::Held if catalog.is_approved(name, &candidate.digest) => Progress::Waiting(text),
        Standing::RolledBack if approved_anew => Progress::Waiting(text),
        // Its ConfigMap is gone, and the controller has not looked again.
        Standing::Rejected if offer.is_none() => Progress::Unseen,
        Standing::Held | Standing::Rejected | Standing::RolledBack => Progress::Stopped(text),
    }
}

pub async fn wait(arguments: Wait, built_in: &'static [BuiltIn]) -> Result<u8> {
    let deadline = tokio::time::Instant::now() + arguments.timeout;
    let catalog = catalog(&arguments.cluster, built_in).await?;
    let mut changes = catalog.changes();
    let failure = loop {
        let name = &catalog.id_of(&arguments.name);
        let so_far = match progress(&catalog, name, &catalog.state(name)?) {
            Progress::Serving(text) => return print(&format!("{text}\n")).map(|()| 0),
            Progress::Stopped(text) => break text,
            Progress::Waiting(text) => text,
            Progress::Unseen => format!(
                "no controller has taken up a module {name} in {}",
                arguments.cluster.namespace
            ),
        };
        if tokio::time::timeout_at(deadline, changes.recv()).await.is_err() {
            break format!("timed out: {so_far}");
        }
    };
    eprintln!("{failure}");
    Ok(1)
}
