//! `wasm-ccm translate`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::Value;

use super::flags::SettingFlags;
use super::{offline, offline_policies, print, print_json};
use crate::manifests;
use crate::model::wit::{Severity, Translation};
use crate::model::{Grant, Pairs, Service};
use crate::modules::policy::PolicySet;
use crate::modules::{Binding, BuiltIn, Module, Session};
use crate::reconcile::Routing;
use crate::reconcile::screening::{Screening, inheritable};

const REFUSED: u8 = 1;
const WIDTH: usize = 16;

#[derive(Args)]
pub struct Arguments {
    /// A built-in module's name, or a component's file
    #[arg(long, value_name = "NAME|FILE.wasm")]
    module: String,
    /// Manifests: a file, a folder, or - for standard input. May be repeated
    #[arg(short, long = "filename", value_name = "FILE|DIR|-", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// A stock policy, a component's file, or manifests with policies' ConfigMaps. May be repeated.
    /// `--set POLICY.KEY=VALUE` gives the first two their settings
    #[arg(long = "policy", value_name = "NAME|FILE.wasm|FILE|DIR")]
    policies: Vec<String>,
    #[command(flatten)]
    settings: SettingFlags,
    /// The output's format
    #[arg(short, long, value_enum, default_value = "yaml")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Yaml,
    Json,
}

#[derive(Serialize)]
struct Output {
    results: Vec<Translated>,
}

#[derive(Serialize)]
struct Translated {
    kind: &'static str,
    namespace: String,
    name: String,
    module: String,
    spec: Option<Value>,
    diagnostics: Vec<Said>,
}

#[derive(Serialize)]
struct Said {
    severity: &'static str,
    field: String,
    message: String,
}

pub async fn run(arguments: Arguments, built_in: &'static [BuiltIn]) -> Result<u8> {
    let files = arguments.files.clone();
    let read = async { tokio::task::spawn_blocking(move || manifests::read(&files)).await? };
    let (caches, (module, policies)) = tokio::try_join!(read, load(&arguments, built_in))?;
    let session = module.session(&caches).await.map_err(|error| anyhow!("{}", error.message()))?;

    let mut services = caches.services.values();
    services.retain(|service| service.is_load_balancer);
    if services.is_empty() {
        eprintln!("note: the input has no Service of type LoadBalancer");
    }
    let mut tasks = stream::iter(services)
        .map(|service| tokio::spawn(translate(session.clone(), policies.clone(), service)))
        .buffered(WIDTH);
    let mut output = Output { results: Vec::new() };
    while let Some(translated) = tasks.next().await {
        output.results.extend(translated??);
    }

    match arguments.output {
        Format::Yaml => print(&serde_saphyr::to_string(&output)?)?,
        Format::Json => print_json(&output)?,
    }
    Ok(if output.results.iter().any(|result| result.spec.is_none()) { REFUSED } else { 0 })
}

async fn load(arguments: &Arguments, built_in: &[BuiltIn]) -> Result<(Arc<Module>, PolicySet)> {
    let (_, compiled) = offline::load(&arguments.module, built_in).await?;
    let description = &compiled.description;
    ensure!(
        !compiled.guest.is_policy(),
        "--module {}: it is a policy, which --policy takes",
        arguments.module
    );
    let known: Vec<_> = description.settings.iter().map(|setting| setting.key.as_str()).collect();
    let mut others = arguments.settings.overrides.clone();
    others.retain(|(key, _)| !known.contains(&key.as_str()));
    if let Some((key, _)) =
        others.iter().find(|(key, _)| arguments.policies.is_empty() || !key.contains('.'))
    {
        bail!("--set {key}: the module's settings are: {}", known.join(", "));
    }
    let policies =
        offline_policies::load(&arguments.policies, &others, &offline::sandbox()?, built_in)
            .await?;
    let environment = arguments.settings.offline();
    if let Some(path) = &environment.cloud_config {
        std::fs::metadata(path).with_context(|| format!("--cloud-config {}", path.display()))?;
    }
    let grant = match offline::find_built_in(&description.name, built_in) {
        Ok(module) => Grant::parse(module.grant)?,
        Err(_) => Grant::clone(&compiled.asks),
    };
    Ok((Module::new(compiled, Binding::new(grant, &environment).await?, false), policies))
}

async fn translate(
    session: Session,
    policies: PolicySet,
    service: Arc<Service>,
) -> Result<Option<Translated>> {
    let (key, module) = (service.key.clone(), session.module.name().to_owned());
    let routing = Routing::new(Some(module.clone()));
    routing.note_grant(&module, &session.module.binding.grant);
    let class = service.input.class.as_deref();
    let translation = if routing.module_for_class(class) == routing.default_module {
        let description = session.module.description();
        // An export of a live Service shows that it was served, even with its status left out.
        let was_served = !service.ingress.is_empty()
            || service.input.annotations.keys().any(|key| description.writes_annotation(key));
        let inherited = if was_served { inheritable(&service, description) } else { Pairs::new() };
        let screened = Screening::new(&session, &policies, &key.namespace, &inherited)
            .await
            .run(&service)
            .await;
        screened
            .map_err(|error| anyhow!("Service {key}: {}", error.message()))?
            .map(|it| it.translation)
    } else {
        None
    };
    let Some(Translation { diagnostics, desired, .. }) = translation else {
        let why = class.map(|class| format!(" (loadBalancerClass {class})")).unwrap_or_default();
        eprintln!("note: {module} does not serve the Service {key}{why}");
        return Ok(None);
    };
    let spec = desired.map(|desired| serde_json::from_str(&desired.spec)).transpose();
    let diagnostics = diagnostics.into_iter().map(|it| Said {
        severity: if it.severity == Severity::Error { "error" } else { "warning" },
        field: it.field,
        message: it.message,
    });
    Ok(Some(Translated {
        spec: spec.with_context(|| format!("Service {key}: the module's spec is not JSON"))?,
        diagnostics: diagnostics.collect(),
        kind: "Service",
        namespace: key.namespace,
        name: key.name,
        module,
    }))
}
