//! Deletes what exists for a Service and is not wanted.

use wasm_ccm_sdk::Impact;

use super::{Planner, Stage};
use crate::paths;
use crate::translate::Resource;

impl Planner<'_> {
    /// What is shared has no reference count. The delete is tried, and "in use" is success.
    pub(super) fn delete_obsolete(&mut self) {
        let observed = self.observed;
        let names = &observed.names;
        let wanted: Vec<_> = observed.wanted.iter().map(Resource::path).collect();
        let leaves = wanted.is_empty();
        let uses_groups =
            observed.wanted.iter().any(|resource| resource.body["backends"].is_array());
        for (path, _) in
            observed.live.iter().filter(|(path, live)| !live.is_null() && !wanted.contains(path))
        {
            let (stage, impact) = match (paths::kind(path), names.is_shared(path)) {
                // Its zone's Nodes may come back, and the last internal Service takes it along.
                ("instanceGroups", _) if uses_groups || !observed.manages_groups => continue,
                ("addresses", _) if !leaves => continue,
                ("backendServices", true) => (Stage::SharedService, Impact::Safe),
                ("firewalls", true) => {
                    // It goes only with its check, and only the check's delete can tell.
                    let check = names.check_of(path).filter(|check| observed.get(check).is_null());
                    check.inspect(|check| self.delete(Stage::SharedChecks, check, Impact::Safe));
                    (Stage::SharedProbes, Impact::Safe)
                }
                (_, true) => (Stage::SharedChecks, Impact::Safe),
                ("forwardingRules", _) => (Stage::DropRule, Impact::Disruptive),
                ("firewalls", _) if *path == names.deny_firewall() && !leaves => {
                    (Stage::Clear, Impact::Disruptive)
                }
                ("firewalls", _) if *path == names.firewall() => {
                    (Stage::DropRule, Impact::Disruptive)
                }
                ("targetPools" | "backendServices" | "addresses", _) => {
                    (Stage::Firewalls, Impact::Safe)
                }
                _ => (Stage::AfterFirewalls, Impact::Safe),
            };
            self.delete(stage, path, impact);
        }
    }
}
