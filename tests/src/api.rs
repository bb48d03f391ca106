//! A plain JSON client for the API server.

use std::io::{BufRead, BufReader};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    token: &'static str,
}

impl Api {
    /// The server is ours and on loopback, and its certificate does not exist yet.
    pub fn new(url: &str, token: &'static str) -> Self {
        let client =
            Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
        Self { client, url: url.to_owned(), token }
    }

    pub fn answers(&self, path: &str) -> bool {
        self.request(Method::GET, path).send().is_ok_and(|reply| reply.status().is_success())
    }

    /// Null if there is no such object.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let reply = self.request(Method::GET, path).send().unwrap();
        if reply.status() == 404 {
            Value::Null
        } else {
            reply.error_for_status().unwrap().json().unwrap()
        }
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn create(&self, collection: &str, object: &Value) -> Value {
        send(self.request(Method::POST, collection).json(object))
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        send(
            self.request(Method::PATCH, path)
                .header("content-type", "application/merge-patch+json")
                .json(patch),
        )
    }

    /// Creates or replaces the object.
    #[track_caller]
    pub fn apply(&self, path: &str, object: &Value) -> Value {
        let request = self.request(Method::PATCH, &format!("{path}?fieldManager=tests&force=true"));
        send(request.header("content-type", "application/apply-patch+yaml").json(object))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        send(self.request(Method::DELETE, path));
    }

    /// Each object as it is now, then each change, for at most `seconds`.
    pub fn watch(&self, collection: &str, seconds: u64) -> impl Iterator<Item = Value> + use<> {
        let query = [("watch", 1), ("resourceVersion", 0), ("timeoutSeconds", seconds)];
        let request = self.request(Method::GET, collection).query(&query);
        let reply = request.timeout(std::time::Duration::from_secs(seconds + 5)).send().unwrap();
        BufReader::new(reply)
            .lines()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["object"].take())
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).bearer_auth(self.token)
    }
}

#[track_caller]
fn send(request: RequestBuilder) -> Value {
    let reply = request.send().unwrap();
    let (status, body) = (reply.status(), reply.json::<Value>().unwrap());
    assert!(status.is_success(), "{body}");
    body
}
