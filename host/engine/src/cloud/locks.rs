//! Locks on cloud ids, for what several groups share.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

#[derive(Default)]
pub struct Locks(Mutex<HashMap<String, Weak<RwLock<()>>>>);

/// The locks of one pass. Dropping it releases them.
#[derive(Default)]
pub struct Held {
    shared: HashMap<String, OwnedRwLockReadGuard<()>>,
    exclusive: HashMap<String, OwnedRwLockWriteGuard<()>>,
}

impl Locks {
    /// A pass never waits for itself: it may ask again, or for more than it has.
    pub async fn take(&self, held: &mut Held, id: String, exclusive: bool) {
        if held.exclusive.contains_key(&id) || (!exclusive && held.shared.contains_key(&id)) {
            return;
        }
        held.shared.remove(&id);
        let lock = self.lock(&id);
        if exclusive {
            held.exclusive.insert(id, lock.write_owned().await);
        } else {
            held.shared.insert(id, lock.read_owned().await);
        }
    }

    pub fn try_take(&self, held: &mut Held, id: String) -> bool {
        held.exclusive.contains_key(&id)
            || self
                .lock(&id)
                .try_write_owned()
                .map(|guard| held.exclusive.insert(id, guard))
                .is_ok()
    }

    pub fn is_anothers(&self, held: &Held, id: &str) -> bool {
        let own = held.exclusive.contains_key(id) || held.shared.contains_key(id);
        self.0.lock().get(id).is_some_and(|lock| lock.strong_count() > usize::from(own))
    }

    fn lock(&self, id: &str) -> Arc<RwLock<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        locks.get(id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lock = Arc::default();
            locks.insert(id.to_owned(), Arc::downgrade(&lock));
            lock
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn shared_holders_keep_out_an_exclusive_one_but_not_each_other() {
        let (locks, mut first, mut second) = (Locks::default(), Held::default(), Held::default());
        let granted = |held: &mut Held, exclusive| {
            locks.take(held, "id".into(), exclusive).now_or_never().is_some()
        };
        assert!(granted(&mut first, false) && granted(&mut second, false));
        assert!(!granted(&mut second, true));
        drop(first);
        assert!(granted(&mut second, true) && granted(&mut second, true));
        assert!(!granted(&mut Held::default(), false));
        assert!(locks.is_anothers(&Held::default(), "id") && !locks.is_anothers(&second, "id"));
    }
}
