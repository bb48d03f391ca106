//! What belongs to no Service: the members of the instance groups, and routes.

use wasm_ccm_sdk::{Change, Context, Outcome, Report};

use crate::api::Api;
use crate::group_members::Memberships;
use crate::routes::Routes;

/// A failure of one part does not hold up the other.
pub fn reconcile(context: Context, propose: &dyn Fn(Vec<Change>) -> bool) -> Report {
    let api = Api::new(context);
    let (memberships, routes) = (Memberships::observe(&api), Routes::observe(&api));
    let changes = memberships
        .iter()
        .flat_map(Memberships::changes)
        .chain(routes.iter().flat_map(Routes::changes));
    let accepted = propose(changes.collect());

    let mut report = Report::new(Outcome::Done);
    let nodes = &mut report.nodes;
    let memberships =
        memberships.and_then(|it| if accepted { it.apply(&api, nodes) } else { Ok(()) });
    let routes = routes.and_then(|it| if accepted { it.apply(&api, nodes) } else { Ok(()) });
    if let Err(error) = memberships.and(routes) {
        report.outcome = Outcome::Stopped(error);
    }
    report
}
