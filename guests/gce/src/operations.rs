//! Makes writes side by side, and waits for their operations.

use std::time::Duration;

use serde_json::Value;
use wasm_ccm_sdk::Request;

use crate::api::{Api, Failure, Reply};
use crate::json::text;
use crate::paths;

/// A wait may outlast the host's timeout, or return early. Beyond this many, the next pass looks.
const MOST_WAITS: usize = 16;
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Insert,
    Put,
    Patch,
    Delete,
    /// A method of the resource, such as `addInstance`.
    Call(&'static str),
}

#[derive(Debug, Clone)]
pub struct Write {
    pub action: Action,
    pub path: String,
    pub body: Value,
}

impl Write {
    pub fn new(action: Action, path: &str, body: Value) -> Self {
        Self { action, path: path.to_owned(), body }
    }

    pub fn delete(path: &str) -> Self {
        Self::new(Action::Delete, path, Value::Null)
    }

    fn verb(&self) -> &str {
        match self.action {
            Action::Insert => "create",
            Action::Delete => "delete",
            Action::Put | Action::Patch | Action::Call(_) => "update",
        }
    }
}

impl Api<'_> {
    /// Returns when each has ended. Deleting what is not there succeeds.
    pub fn write_all(&self, writes: &[Write]) -> Vec<Reply<()>> {
        let requests: Vec<_> = writes.iter().map(|write| self.write_request(write)).collect();
        let mut operations = self.send_all(&requests);
        // With the same request ID, Google does the work once however often it is asked.
        let resend = |index: usize, reply: &Reply<Value>| {
            reply
                .as_ref()
                .is_err_and(|failure| failure.status == 0)
                .then(|| requests[index].clone())
        };
        self.renew(&mut operations, &resend, &|_| true);

        let wait = |index: usize, reply: &Reply<Value>| {
            let operation =
                reply.as_ref().ok().filter(|operation| operation["status"] != "DONE")?;
            Some(self.wait_request(&writes[index].path, operation))
        };
        for round in 0..MOST_WAITS {
            if round > 1
                && operations.iter().enumerate().any(|(index, reply)| wait(index, reply).is_some())
            {
                self.context.cloud.sleep(PAUSE * round as u32);
            }
            // A failed wait says nothing about the operation.
            self.renew(&mut operations, &wait, &Reply::is_ok);
        }
        let ended = |(operation, write): (Reply<Value>, &Write)| match operation
            .and_then(|it| outcome(&it))
        {
            Err(failure)
                if write.action == Action::Delete && failure.proves_absence_of(&write.path) =>
            {
                Ok(())
            }
            other => {
                other.map_err(|failure| failure.about(&format!("{} {}", write.verb(), write.path)))
            }
        };
        operations.into_iter().zip(writes).map(ended).collect()
    }

    /// Sends the request that `ask` gives for each reply, and keeps the answers that it should.
    fn renew(
        &self,
        replies: &mut [Reply<Value>],
        ask: &dyn Fn(usize, &Reply<Value>) -> Option<Request>,
        keep: &dyn Fn(&Reply<Value>) -> bool,
    ) {
        let asked = replies
            .iter()
            .enumerate()
            .filter_map(|(index, reply)| Some((index, ask(index, reply)?)));
        let (indices, requests): (Vec<_>, Vec<_>) = asked.unzip();
        for (index, reply) in
            indices.into_iter().zip(self.send_all(&requests)).filter(|(_, reply)| keep(reply))
        {
            replies[index] = reply;
        }
    }

    fn write_request(&self, write: &Write) -> Request {
        let request = match write.action {
            Action::Insert => self.request("POST", paths::collection(&write.path)),
            Action::Put => self.request("PUT", &write.path),
            Action::Patch => self.request("PATCH", &write.path),
            Action::Delete => self.request("DELETE", &write.path),
            Action::Call(method) => self.request("POST", &format!("{}/{method}", write.path)),
        };
        let request = request.query("requestId", &self.context.cloud.uuid());
        if write.body.is_null() { request } else { request.json(&write.body) }
    }

    /// An operation lives in the project and scope of its resource.
    fn wait_request(&self, path: &str, operation: &Value) -> Request {
        let scope = paths::collection(paths::collection(path));
        self.request_in(
            self.place.project_of(path),
            "POST",
            &format!("{scope}/operations/{}/wait", text(&operation["name"])),
        )
    }
}

/// A failed operation is HTTP 200 too.
fn outcome(operation: &Value) -> Reply<()> {
    if operation["status"] != "DONE" {
        return Err(Failure::unanswered(format!(
            "the operation {} has not ended",
            text(&operation["name"])
        )));
    }
    let error = &operation["error"]["errors"][0];
    if error.is_null() {
        return Ok(());
    }
    let status = operation["httpErrorStatusCode"]
        .as_u64()
        .and_then(|status| status.try_into().ok())
        .unwrap_or(500);
    Err(Failure::new(
        status,
        error,
        format!("{}: {}", text(&error["code"]), text(&error["message"])),
    ))
}
