//! The host's side of `wit/cloud.wit`. A broken rule is an error here, which ends the call.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::Value;
use wasmtime::{Error, Result, bail, ensure};

use super::bindings::wasm_ccm::module::cloud::{Host, Lookup};
use super::limits;
use super::state::{CloudAccess, Gate, State};
use crate::cloud::Checked;
use crate::cluster::objects::Write;
use crate::model::Key;
use crate::model::grant::{KindRule, KindVerb};
use crate::model::wit::{ObjectRef, ObjectWrite, Proposal, Request, Response};

impl State {
    fn cloud(&self) -> Result<CloudAccess> {
        match &self.access()?.cloud {
            Some(cloud) => Ok(cloud.clone()),
            None => bail!("it reached for the cloud in translate"),
        }
    }

    fn ensure_may_write(&self, operation: &str) -> Result<()> {
        ensure!(
            self.may_write,
            "it tried to write ({operation}) before the gate accepted a change"
        );
        Ok(())
    }
}

impl Host for State {
    async fn send(&mut self, requests: Vec<Request>) -> Result<Vec<Result<Response, String>>> {
        self.spend_requests(requests.len())?;
        let access = self.cloud()?;
        let mut exchanges = Vec::new();
        for request in requests {
            let checked =
                access.cloud.check(request, access.namespace.as_deref()).map_err(Error::msg)?;
            if checked.is_write {
                self.ensure_may_write(&checked.operation())?;
            }
            exchanges.push(exchange(checked, access.gate.as_deref()));
        }
        Ok(stream::iter(exchanges).buffered(limits::REQUESTS_IN_FLIGHT).collect().await)
    }

    async fn write_object(
        &mut self,
        object: ObjectRef,
        write: ObjectWrite,
    ) -> Result<Result<(), String>> {
        self.spend_requests(1)?;
        let verb = match write {
            ObjectWrite::Create(_) => KindVerb::Create,
            ObjectWrite::Patch(_) => KindVerb::Patch,
            ObjectWrite::Delete => KindVerb::Delete,
        };
        let (rule, key) = self.granted_object(object, verb)?;
        self.ensure_may_write(&format!("{} {key}", rule.kind))?;
        let write = match write {
            ObjectWrite::Create(body) => {
                Write::Create(serde_json::from_value(body_for(&rule, &key, &body)?)?)
            }
            ObjectWrite::Patch(body) => Write::Patch(body_for(&rule, &key, &body)?),
            ObjectWrite::Delete => Write::Delete,
        };
        let view = self.access()?.view.clone();
        Ok(view.objects().write(&rule, &key, write).await.map_err(|cause| format!("{cause:#}")))
    }

    async fn sleep(&mut self, millis: u32) -> Result<()> {
        self.spend_requests(1)?;
        self.cloud()?;
        tokio::time::sleep(Duration::from_millis(millis.into())).await;
        Ok(())
    }

    async fn lock(&mut self, id: String, exclusive: bool) -> Result<()> {
        self.spend_requests(1)?;
        if let Some(locks) = self.cloud()?.locks {
            locks.take(&mut self.locks, id, exclusive).await;
        }
        Ok(())
    }

    async fn try_lock(&mut self, id: String) -> Result<bool> {
        self.spend_requests(1)?;
        Ok(self.cloud()?.locks.is_none_or(|locks| locks.try_take(&mut self.locks, id)))
    }

    async fn is_locked(&mut self, id: String) -> Result<bool> {
        self.spend_requests(1)?;
        Ok(self.cloud()?.locks.is_some_and(|locks| locks.is_anothers(&self.locks, &id)))
    }

    async fn uuid(&mut self) -> Result<String> {
        Ok(uuid::Uuid::new_v4().to_string())
    }

    async fn wake_cluster(&mut self) -> Result<()> {
        self.spend_requests(1)?;
        self.ensure_may_write("waking the cluster subject")?;
        self.cloud()?.gate.inspect(|gate| gate.wake_cluster());
        Ok(())
    }

    async fn surveyed(&mut self, key: String) -> Result<Lookup> {
        Ok(match self.cloud()?.inventory {
            None => Lookup::NotSurveyed,
            Some(inventory) => {
                inventory.get(&key).map_or(Lookup::Missing, |json| Lookup::Found(json.to_owned()))
            }
        })
    }

    async fn propose(&mut self, proposals: Vec<Proposal>) -> Result<Vec<bool>> {
        self.spend_requests(1)?;
        let Some(gate) = self.cloud()?.gate else { bail!("it proposed outside reconcile") };
        ensure!(!std::mem::replace(&mut self.proposed, true), "it proposed twice");
        let has_changes: Vec<_> =
            proposals.iter().map(|proposal| !proposal.changes.is_empty()).collect();
        let answers = gate.decide(proposals).await.map_err(Error::msg)?;
        self.may_write =
            answers.iter().zip(has_changes).any(|(&accepted, has_changes)| accepted && has_changes);
        Ok(answers)
    }
}

async fn exchange(request: Checked<'_>, gate: Option<&dyn Gate>) -> Result<Response, String> {
    let gate = gate.filter(|_| request.is_write);
    gate.inspect(|gate| gate.write_began());
    let reply = request.send().await;
    // A gateway that gives up says nothing about the server behind it.
    if reply.as_ref().is_ok_and(|reply| !matches!(reply.status, 502 | 504)) {
        gate.inspect(|gate| gate.write_settled());
    }
    reply
}

/// The body with the identity that the grant was checked for. It may not name another.
fn body_for(rule: &KindRule, key: &Key, body: &str) -> Result<Value> {
    let mut body: Value = serde_json::from_str(body)?;
    ensure!(
        body.is_object() && body.get("metadata").is_none_or(Value::is_object),
        "its write is not an object"
    );
    for (path, expected) in [
        (&["apiVersion"][..], &rule.api_version),
        (&["kind"], &rule.kind),
        (&["metadata", "namespace"], &key.namespace),
        (&["metadata", "name"], &key.name),
    ] {
        let field = path.iter().fold(&mut body, |value, &step| &mut value[step]);
        ensure!(
            field.is_null() || field == expected,
            "its write to {} {key} names another object",
            rule.kind
        );
        *field = expected.as_str().into();
    }
    Ok(body)
}
