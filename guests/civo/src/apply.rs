//! Makes the writes of a plan.

use wasm_ccm_sdk::{Error, Result};

use crate::api::Api;
use crate::plan::setting_differences;
use crate::{Observed, Step};

pub fn apply(steps: Vec<Step>, observed: &mut Observed, api: &Api) -> Result<()> {
    for step in steps {
        let id = observed.balancer.as_ref().map_or("", |balancer| &balancer.id);
        match step {
            Step::Create(body) => observed.balancer = Some(api.create_balancer(&body)?),
            Step::Update(body) => {
                let updated = observed.balancer.insert(api.update_balancer(id, &body)?);
                // Nothing promises that the API honours an explicit "off", so check.
                let ignored = setting_differences(updated, &body, observed.firewall_id.as_deref());
                let fields: Vec<_> =
                    ignored.iter().flat_map(|it| &it.fields).map(|it| it.path.as_str()).collect();
                if !fields.is_empty() {
                    let fields = fields.join(", ");
                    return Err(Error::backoff(format!(
                        "Civo took the update but did not change {fields}"
                    )));
                }
            }
            Step::Unassign(ip) => {
                observed.memo.released_ip = Some(ip.ip);
                api.unassign_ip(&ip.id)?;
            }
            Step::Assign(ip) => api.assign_ip(&ip.id, id)?,
            Step::Delete => {
                api.delete_balancer(id)?;
                observed.balancer = None;
            }
        }
    }
    Ok(())
}
