//! Lets one survey serve every pass that was waiting when it began.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::model::wit::{Error, InventoryItem};
use crate::sandbox::Inventory;

/// A pause between surveys lets a burst gather behind the next one.
const LEAST_SPACING: Duration = Duration::from_millis(100);
/// However long a pass has waited, it does not act on an inventory older than this.
const MOST_AGE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Surveyor(Mutex<Option<Survey>>);

struct Survey {
    began: Instant,
    ended: Instant,
    result: Result<Arc<Inventory>, Error>,
}

impl Surveyor {
    pub async fn since(
        &self,
        since: Instant,
        survey: impl Future<Output = Result<Vec<InventoryItem>, Error>>,
    ) -> Result<Arc<Inventory>, Error> {
        let mut held = self.0.lock().await;
        if let Some(last) = held.as_ref() {
            if last.began >= since && last.ended.elapsed() < MOST_AGE {
                return last.result.clone();
            }
            sleep_until(last.began + LEAST_SPACING).await;
        }
        *held = None;
        let began = Instant::now();
        let result = Box::pin(survey).await.map(|items| Arc::new(Inventory::new(items)));
        held.insert(Survey { began, ended: Instant::now(), result }).result.clone()
    }

    pub fn forget(&self) {
        if let Ok(mut held) = self.0.try_lock() {
            *held = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_survey_serves_only_those_who_asked_before_it_began() {
        let (surveyor, surveys) = (Surveyor::default(), Cell::new(0));
        let survey = || async {
            surveys.set(surveys.get() + 1);
            tokio::time::sleep(Duration::from_millis(20)).await;
            Ok(Vec::new())
        };
        let early = Instant::now();
        futures::future::join_all((0..10).map(|_| surveyor.since(early, survey()))).await;
        assert_eq!(surveys.get(), 1);
        surveyor.since(early + Duration::from_millis(1), survey()).await.unwrap();
        assert_eq!(surveys.get(), 2);
    }
}
