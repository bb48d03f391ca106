//! Compute's errors, as a reply and inside an operation.

use serde_json::{Value, json};

#[derive(Debug, Clone)]
pub struct Problem {
    pub status: u16,
    pub reason: &'static str,
    pub code: &'static str,
    pub message: String,
}

pub type Checked<T = ()> = Result<T, Problem>;

impl Problem {
    pub fn new(status: u16, reason: &'static str, code: &'static str, message: String) -> Self {
        Self { status, reason, code, message }
    }

    pub fn not_found(path: &str) -> Self {
        Self::new(
            404,
            "notFound",
            "RESOURCE_NOT_FOUND",
            format!("The resource '{path}' was not found"),
        )
    }

    pub fn exists(path: &str) -> Self {
        Self::new(
            409,
            "alreadyExists",
            "RESOURCE_ALREADY_EXISTS",
            format!("The resource '{path}' already exists"),
        )
    }

    pub fn in_use(path: &str, user: &str) -> Self {
        let message = format!("The resource '{path}' is already being used by '{user}'");
        Self::new(
            400,
            "resourceInUseByAnotherResource",
            "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE",
            message,
        )
    }

    pub fn not_ready(path: &str) -> Self {
        Self::new(
            400,
            "resourceNotReady",
            "RESOURCE_NOT_READY",
            format!("The resource '{path}' is not ready"),
        )
    }

    pub fn invalid(field: &str, value: &Value, why: &str) -> Self {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Self::new(
            400,
            "invalid",
            "INVALID_FIELD_VALUE",
            format!("Invalid value for field 'resource.{field}': '{value}'. {why}"),
        )
    }

    pub fn body(&self) -> Value {
        let detail = json!({"domain": "global", "reason": self.reason, "message": self.message});
        json!({"error": {"code": self.status, "message": self.message, "errors": [detail]}})
    }
}

pub fn require(holds: bool, resource: &Value, field: &str, why: &str) -> Checked {
    if holds { Ok(()) } else { Err(Problem::invalid(field, &resource[field], why)) }
}
