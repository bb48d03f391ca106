//! The way to the cloud, and the building and reading of its messages.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Delay, Error, ObjectRef, ObjectWrite, Request, Response, Result};

pub use crate::bindings::wasm_ccm::module::cloud::Lookup as Surveyed;

/// `wit/cloud.wit` documents each call.
pub trait Cloud {
    /// Sends the requests side by side. An error means that no reply came.
    fn send_all(&self, requests: &[Request]) -> Vec<Result<Response>>;
    fn write_object(&self, object: &ObjectRef, write: &ObjectWrite) -> Result<()>;
    fn sleep(&self, duration: Duration);
    fn lock_exclusive(&self, id: &str);
    fn lock_shared(&self, id: &str);
    fn try_lock(&self, id: &str) -> bool;
    fn is_locked(&self, id: &str) -> bool;
    fn uuid(&self) -> String;
    fn wake_cluster(&self);
    fn surveyed(&self, key: &str) -> Surveyed;

    fn send(&self, request: Request) -> Result<Response> {
        self.send_all(&[request]).pop().expect("one request has one result")
    }
}

impl Request {
    /// Each item of `path` is one segment, whatever it holds.
    pub fn new(endpoint: &str, method: &str, path: &[&str]) -> Self {
        Self {
            endpoint: endpoint.to_owned(),
            method: method.to_owned(),
            path: path.iter().map(|&segment| segment.to_owned()).collect(),
            query: Vec::new(),
            headers: Vec::new(),
            body: None,
        }
    }

    pub fn query(mut self, key: &str, value: &str) -> Self {
        self.query.push((key.to_owned(), value.to_owned()));
        self
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn json(mut self, body: &impl Serialize) -> Self {
        self.body = Some(to_json(body));
        self
    }
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// A body of another shape is the cloud's failure, and never an empty answer.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(&self.body).map_err(|cause| {
            Error::backoff(format!(
                "the cloud's reply (HTTP {}) is unreadable: {cause}",
                self.status
            ))
        })
    }

    /// An error that backs off for at least as long as the reply's `Retry-After` asks.
    pub fn backoff(&self, message: impl Into<String>) -> Error {
        let asked = self.headers.iter().find(|(name, _)| name == "retry-after");
        let seconds = asked.and_then(|(_, value)| value.parse().ok()).unwrap_or(0);
        Error::Backoff(Delay::new(message, Duration::from_secs(seconds)))
    }
}

pub(crate) fn to_json(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("the value has a JSON form")
}
