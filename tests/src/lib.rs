//! What the end-to-end tests, the demo and the benchmarks stand on: a real control plane, cloud
//! simulators, and the `wasm-ccm` binary. Everything listens on loopback. A step that fails
//! panics with its cause.

pub mod api;
pub mod control_plane;
pub mod gce_stage;
pub mod guests;
pub mod objects;
pub mod policies;
pub mod process;
pub mod simulator;
pub mod stage;

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Only a failure waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

/// Looks until `done` accepts what it sees, and gives that.
#[track_caller]
pub fn until<T: Debug>(mut look: impl FnMut() -> T, done: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let seen = look();
        if done(&seen) {
            return seen;
        }
        assert!(Instant::now() < deadline, "gave up waiting; last seen: {seen:?}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

#[track_caller]
pub fn until_eq<T: Debug + PartialEq<U>, U>(look: impl FnMut() -> T, expected: U) {
    until(look, |seen| *seen == expected);
}
