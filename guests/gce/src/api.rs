//! Reads from the Compute API, and what its failures mean.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use wasm_ccm_sdk::{Context, Error, Request, Response};

use crate::json::text;
use crate::paths;
use crate::settings::Place;

/// How soon to look again at what another operation holds.
pub const SOON: Duration = Duration::from_millis(100);

pub type Reply<T> = Result<T, Failure>;

#[derive(Debug, Clone)]
pub struct Failure {
    /// 0 if no reply came.
    pub status: u16,
    /// In lower case and without underscores, since a reply and an operation spell it differently.
    reason: String,
    pub message: String,
}

impl Failure {
    /// `detail` has the `reason` of a reply, or the `code` of an operation.
    pub fn new(status: u16, detail: &Value, message: String) -> Self {
        let reason = detail["reason"].as_str().unwrap_or(text(&detail["code"]));
        Self { status, reason: reason.replace('_', "").to_ascii_lowercase(), message }
    }

    pub fn unanswered(message: String) -> Self {
        Self::new(0, &Value::Null, message)
    }

    fn of_response(response: &Response) -> Self {
        let error = response
            .json::<Value>()
            .map(|mut body| body.get_mut("error").map(Value::take))
            .ok()
            .flatten()
            .unwrap_or_default();
        let said = error["message"]
            .as_str()
            .map_or_else(|| response.body.chars().take(200).collect(), str::to_owned);
        Self::new(response.status, &error["errors"][0], format!("HTTP {}: {said}", response.status))
    }

    /// A bare 404 may come from a proxy, and Google's may be about the project or the zone.
    pub fn proves_absence_of(&self, path: &str) -> bool {
        let about_another =
            self.message.contains("'projects/") && !self.message.contains(paths::name(path));
        self.status == 404 && self.reason.ends_with("notfound") && !about_another
    }

    pub fn is_in_use(&self) -> bool {
        self.reason == "resourceinusebyanotherresource"
            || (self.status == 400 && self.message.contains("being used by"))
    }

    pub fn is_busy(&self) -> bool {
        self.reason == "resourcenotready"
    }

    /// Rate limits and quotas come as 403 too.
    pub fn is_forbidden(&self) -> bool {
        self.status == 403 && !self.reason.contains("limit") && !self.reason.contains("quota")
    }

    pub fn about(self, what: &str) -> Self {
        Self { message: format!("could not {what}: {}", self.message), ..self }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure.status {
            _ if failure.is_busy() => Error::wait(failure.message, SOON),
            400 => Error::Input(failure.message),
            403 if !failure.reason.contains("ratelimit") => Error::Input(failure.message),
            _ => Error::backoff(failure.message),
        }
    }
}

pub struct Api<'a> {
    pub context: Context<'a>,
    pub place: Place,
}

impl<'a> Api<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self { context, place: Place::new(context.cluster) }
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        self.request_in(self.place.project_of(path), method, path)
    }

    pub fn request_in(&self, project: &str, method: &str, path: &str) -> Request {
        let segments = ["projects", project]
            .into_iter()
            .chain(path.split('/').filter(|segment| !segment.is_empty()));
        Request::new("compute", method, &segments.collect::<Vec<_>>())
    }

    pub fn send(&self, request: Request) -> Reply<Value> {
        self.send_all(&[request]).pop().expect("one for each request")
    }

    pub fn send_all(&self, requests: &[Request]) -> Vec<Reply<Value>> {
        self.exchange(requests).into_iter().map(|response| parse_object(&response?.body)).collect()
    }

    /// Null for each that does not exist.
    pub fn get_all(&self, paths: &[&str]) -> Reply<Vec<Value>> {
        let requests: Vec<_> = paths.iter().map(|path| self.request("GET", path)).collect();
        let replies = self.send_all(&requests).into_iter().zip(paths);
        replies
            .map(|(reply, path)| {
                or_absent(reply, path).map_err(|failure| failure.about(&format!("read {path}")))
            })
            .collect()
    }

    pub fn list(&self, request: Request) -> Reply<Vec<Value>> {
        let items = self.list_all(vec![request]).pop().expect("one for each request")?;
        items.iter().map(|item| parse_object(item)).collect()
    }

    /// Every page of each list, with the items as JSON text. The lists advance side by side.
    pub fn list_all(&self, requests: Vec<Request>) -> Vec<Reply<Vec<String>>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<'a> {
            #[serde(default, borrow)]
            items: Vec<&'a RawValue>,
            next_page_token: Option<String>,
        }
        let mut lists = vec![Ok(Vec::new()); requests.len()];
        let (mut unfinished, mut next_pages): (Vec<_>, _) =
            ((0..requests.len()).collect(), requests.clone());
        while !next_pages.is_empty() {
            let responses = self.exchange(&std::mem::take(&mut next_pages));
            for (index, response) in std::mem::take(&mut unfinished).into_iter().zip(responses) {
                let token = response.and_then(|response| {
                    let page: Page =
                        serde_json::from_str(&response.body).map_err(|_| unreadable())?;
                    lists[index].iter_mut().for_each(|list| {
                        list.extend(page.items.iter().map(|item| item.get().to_owned()))
                    });
                    Ok(page.next_page_token.filter(|token| !token.is_empty()))
                });
                match token {
                    Ok(Some(token)) => {
                        unfinished.push(index);
                        next_pages.push(requests[index].clone().query("pageToken", &token));
                    }
                    Ok(None) => {}
                    Err(failure) => {
                        lists[index] =
                            Err(failure
                                .about(&format!("list {}", requests[index].path[2..].join("/"))))
                    }
                }
            }
        }
        lists
    }

    /// The region's Address that has this IP, or null.
    pub fn address_with(&self, ip: &str) -> Reply<Value> {
        let request = self
            .request("GET", &self.place.regional("addresses"))
            .query("filter", &format!("address eq {ip}"));
        Ok(self
            .list(request)?
            .into_iter()
            .find(|address| address["address"] == ip)
            .unwrap_or_default())
    }

    fn exchange(&self, requests: &[Request]) -> Vec<Reply<Response>> {
        if requests.is_empty() {
            return Vec::new();
        }
        let judge = |reply: wasm_ccm_sdk::Result<Response>| match reply {
            Ok(response) if response.is_success() => Ok(response),
            Ok(response) => Err(Failure::of_response(&response)),
            Err(error) => Err(Failure::unanswered(error.message().to_owned())),
        };
        self.context.cloud.send_all(requests).into_iter().map(judge).collect()
    }
}

pub fn or_absent<T: Default>(reply: Reply<T>, path: &str) -> Reply<T> {
    reply.or_else(
        |failure| if failure.proves_absence_of(path) { Ok(T::default()) } else { Err(failure) },
    )
}

pub fn parse_object(json: &str) -> Reply<Value> {
    serde_json::from_str(json).ok().filter(Value::is_object).ok_or_else(unreadable)
}

fn unreadable() -> Failure {
    Failure::unanswered("the reply is not the JSON that was asked for".to_owned())
}
