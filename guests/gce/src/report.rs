//! Says how a load balancer stands.

use serde_json::Value;
use wasm_ccm_sdk::{Goal, Ingress, Member, Outcome, Report};

use crate::annotations::{BACKEND_SERVICE, TARGET_POOL};
use crate::json::text;
use crate::observe::{Memo, Observed};
use crate::translate::{Resource, Spec};
use crate::{paths, plan};

pub fn report(member: &Member<Spec>, observed: &Observed) -> Report {
    if observed.is_anothers {
        return Report { resources: Some(Vec::new()), ..Report::new(Outcome::NotMine) };
    }
    let (names, rule) = (&observed.names, observed.rule());
    let mut report = Report { events: observed.events.clone(), ..Report::new(Outcome::Done) };
    let existing =
        || observed.live.iter().filter(|(_, live)| !live.is_null()).map(|(path, _)| path);
    report.resources = Some(Vec::from_iter(
        existing().any(|path| !names.is_shared(path)).then(|| names.own.clone()),
    ));
    if let Goal::FollowNodes = member.goal {
        return report;
    }

    if observed.annotates {
        let name = |link: &Value| link.is_string().then(|| paths::name(text(link)).to_owned());
        report.annotations = vec![
            (TARGET_POOL.key().to_owned(), name(&rule["target"])),
            (BACKEND_SERVICE.key().to_owned(), name(&rule["backendService"])),
        ];
    }
    // While the rule is away an Address holds its IP, which stays published.
    if rule["IPAddress"].is_string() || observed.wanted.is_empty() {
        let ingress =
            |ip: &str| Ingress { ip: Some(ip.to_owned()), hostname: None, proxied: false };
        report.ingress = Some(Vec::from_iter(rule["IPAddress"].as_str().map(ingress)));
    }
    // Until every write has been made, the memo keeps all that the pass began with.
    if observed.is_applied || plan::plan(member, observed).steps.is_empty() {
        let paths = observed.wanted.iter().map(Resource::path).collect();
        report.memo =
            serde_json::to_string(&Memo { cluster_id: names.cluster_id.clone(), paths }).ok();
    }
    report
}
