//! Constructors for [`Error`], whose variants say what happens next.

use std::time::Duration;

use crate::{Delay, Error};

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn message(&self) -> &str {
        match self {
            Self::Input(message) | Self::Bug(message) => message,
            Self::Wait(delay) | Self::Backoff(delay) => &delay.message,
        }
    }

    /// The cloud is still working; look again after `delay`.
    pub fn wait(message: impl Into<String>, delay: Duration) -> Self {
        Self::Wait(Delay::new(message, delay))
    }

    /// The cloud failed; try again on the host's schedule.
    pub fn backoff(message: impl Into<String>) -> Self {
        Self::Backoff(Delay::new(message, Duration::ZERO))
    }
}

impl Delay {
    pub fn new(message: impl Into<String>, delay: Duration) -> Self {
        Self { message: message.into(), millis: delay.as_millis().try_into().unwrap_or(u32::MAX) }
    }
}
