//! What one call may use.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::{Engine, ResourceLimiter, Result, bail};

pub const MEMORY_BYTES: usize = 256 << 20;
/// For a result, and for the arguments of one import.
pub const OUTPUT_BYTES: usize = 64 << 20;
/// Requests, writes, sleeps, locks and object reads together.
pub const REQUESTS: usize = 2000;
pub const REQUESTS_IN_FLIGHT: usize = 32;
pub const HANDLES: usize = 100_000;
/// Includes waiting.
pub const WALL_TIME: Duration = Duration::from_secs(600);
pub const TICK: Duration = Duration::from_millis(10);

/// Counts all memories and tables of an instance together.
#[derive(Default)]
pub struct MemoryBudget {
    used: usize,
}

impl MemoryBudget {
    fn spend(&mut self, bytes: usize) -> Result<bool> {
        self.used = self.used.saturating_add(bytes);
        if self.used > MEMORY_BYTES {
            bail!("it asked for more than {} MiB of memory", MEMORY_BYTES >> 20);
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.spend(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.spend((desired - current).saturating_mul(size_of::<usize>()))
    }
}

/// Interrupts running guests every tick, and sleeps while there are none.
pub struct Clock {
    calls: Arc<AtomicUsize>,
    thread: Thread,
}

pub struct Ticking<'a>(&'a Clock);

impl Clock {
    pub fn start(engine: &Engine) -> Self {
        let calls = Arc::new(AtomicUsize::new(0));
        let (running, engine) = (calls.clone(), engine.weak());
        let ticker = thread::spawn(move || {
            while engine.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                if running.load(Ordering::Acquire) == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
            }
        });
        Self { calls, thread: ticker.thread().clone() }
    }

    pub fn tick_during_call(&self) -> Ticking<'_> {
        if self.calls.fetch_add(1, Ordering::AcqRel) == 0 {
            self.thread.unpark();
        }
        Ticking(self)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Ordering::AcqRel);
    }
}
