//! Judges one create or update of a Service.

use super::Webhook;
use crate::model::wit::{Desired, Diagnostic, Severity, Translation};
use crate::model::{Pairs, Service};
use crate::reconcile::screening::{self, AUDIT, Screening, UNAVAILABLE, VIOLATION};

#[derive(Default)]
pub struct Verdict {
    /// Empty to allow.
    pub denials: Vec<String>,
    pub warnings: Vec<String>,
    pub audits: Vec<String>,
}

impl Webhook {
    pub async fn judge(&self, new: &Service, old: Option<&Service>) -> Verdict {
        let old = old.filter(|old| old.is_load_balancer);
        if !new.wants_load_balancer() || old.is_some_and(|old| old.input == new.input) {
            return Verdict::default();
        }
        self.screen(new, old).await.unwrap_or_else(|cause| Verdict {
            warnings: vec![format!("wasm-ccm could not check this Service: {cause}")],
            ..Verdict::default()
        })
    }

    async fn screen(&self, new: &Service, old: Option<&Service>) -> Result<Verdict, String> {
        let name = self.routing.module_for_class(new.input.class.as_deref());
        let (module, policies) = {
            let loaded = self.loaded.read();
            (name.and_then(|name| loaded.0.get(&name).cloned()), loaded.1.clone())
        };
        let Some(module) = module else { return Ok(Verdict::default()) };
        let session =
            module.session(&self.caches).await.map_err(|error| error.message().to_owned())?;
        // Only the leader has the records, so here any value that was served may be the vendor's.
        let served = old.filter(|old| !old.ingress.is_empty());
        let inherited =
            served.map_or_else(Pairs::new, |old| screening::inheritable(old, module.description()));
        let screening = Screening::new(&session, &policies, &new.key.namespace, &inherited).await;
        let translate = async |service| match screening.run(service).await {
            Ok(screened) => Ok(screened.map(|screened| screened.translation)),
            Err(error) => Err(error.message().to_owned()),
        };

        let Some(now) = translate(new).await? else { return Ok(Verdict::default()) };
        let before = match old {
            Some(old) => translate(old).await?,
            None => None,
        };
        let mut verdict = sort(&now, before.as_ref());
        if let Some((before, now)) =
            before.and_then(|it| it.desired).zip(now.desired).filter(|_| served.is_some())
        {
            let warning = |field| {
                format!(
                    "{field}: this edit is disruptive: it can drop connections, change the address or admit new sources"
                )
            };
            verdict.warnings.extend(disrupted(&before, &now).into_iter().map(warning));
        }
        Ok(verdict)
    }
}

/// Only a problem that this edit adds denies it.
fn sort(now: &Translation, before: Option<&Translation>) -> Verdict {
    let is_policys =
        |it: &Diagnostic| matches!(it.reason.as_deref(), Some(VIOLATION | UNAVAILABLE));
    let had = before.map_or(&[][..], |before| &before.diagnostics);
    // No policy sees what the provider refuses, so mending that may bring an old violation to light.
    let was_unjudged = had.iter().any(|it| it.severity == Severity::Error && !is_policys(it));
    let is_new = |it: &Diagnostic| !(had.contains(it) || (was_unjudged && is_policys(it)));
    let mut verdict = Verdict::default();
    for diagnostic in &now.diagnostics {
        let list = match diagnostic.reason.as_deref() {
            Some(AUDIT) => &mut verdict.audits,
            reason
                if diagnostic.severity == Severity::Error
                    && reason != Some(UNAVAILABLE)
                    && is_new(diagnostic) =>
            {
                &mut verdict.denials
            }
            _ => &mut verdict.warnings,
        };
        list.push(diagnostic.line());
    }
    verdict
}

fn disrupted<'a>(before: &Desired, now: &'a Desired) -> Vec<&'a str> {
    let mut fields: Vec<_> = now
        .fragile
        .iter()
        .filter(|it| !before.fragile.contains(it))
        .map(|(field, _)| field.as_str())
        .collect();
    let (had, has) = (&before.summary, &now.summary);
    if had.listeners.iter().any(|listener| !has.listeners.contains(listener))
        && !fields.contains(&"spec.ports")
    {
        fields.push("spec.ports");
    }
    if had.source_ranges != has.source_ranges {
        fields.push("spec.loadBalancerSourceRanges");
    }
    fields
}
