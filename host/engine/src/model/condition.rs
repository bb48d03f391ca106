//! A condition of a Service or a Node, without its times.

use super::{clip, wit};

pub const MOST_MESSAGE_BYTES: usize = 2048;

#[derive(Debug, Clone, PartialEq, Hash)]
pub struct Condition {
    /// `True`, `False` or `Unknown`.
    pub status: String,
    pub reason: String,
    pub message: String,
}

impl Condition {
    pub fn new(status: &str, reason: &str, message: &str) -> Self {
        Self {
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: clip(message, MOST_MESSAGE_BYTES),
        }
    }
}

impl From<&wit::Condition> for Condition {
    fn from(condition: &wit::Condition) -> Self {
        Self::new(
            if condition.holds { "True" } else { "False" },
            &condition.reason,
            &condition.message,
        )
    }
}
