//! Orders the groups of one module: one pass for each at a time, a bounded number at once, and
//! fresh edits first.

use std::collections::{BTreeMap, HashMap};

use tokio::time::Instant;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Someone is waiting for it.
    Edit,
    /// Something that it read has changed, such as the Nodes.
    Input,
    Recheck,
}

/// A pass that may start.
#[derive(Debug, PartialEq)]
pub struct Turn {
    pub group: String,
    pub priority: Priority,
    /// Reads from before this moment are too old for it.
    pub queued_at: Instant,
}

type Position = (Priority, u64);

#[derive(Default)]
pub struct Queue {
    waiting: BTreeMap<Position, (String, Instant)>,
    positions: HashMap<String, Position>,
    /// Each with its priority, and that of a further pass if one was asked for meanwhile.
    running: HashMap<String, (Priority, Option<Priority>)>,
    /// Waiting and running, by priority.
    counts: [usize; 3],
    tickets: u64,
}

impl Queue {
    pub fn push(&mut self, group: &str, priority: Priority) {
        if let Some((_, again)) = self.running.get_mut(group) {
            *again = Some(again.map_or(priority, |again| again.min(priority)));
            return;
        }
        if let Some(&held) = self.positions.get(group) {
            if held.0 <= priority {
                return;
            }
            self.waiting.remove(&held);
            self.counts[held.0 as usize] -= 1;
        }
        self.tickets += 1;
        self.counts[priority as usize] += 1;
        self.positions.insert(group.to_owned(), (priority, self.tickets));
        self.waiting.insert((priority, self.tickets), (group.to_owned(), Instant::now()));
    }

    /// Half of the `width` is kept for edits, so that one never waits for a free place.
    pub fn start(&mut self, width: usize) -> Option<Turn> {
        let first = self.waiting.first_entry()?;
        let priority = first.key().0;
        if self.running.len() >= if priority == Priority::Edit { width } else { width.div_ceil(2) }
        {
            return None;
        }
        let (group, queued_at) = first.remove();
        self.positions.remove(&group);
        self.running.insert(group.clone(), (priority, None));
        Some(Turn { group, priority, queued_at })
    }

    pub fn finish(&mut self, group: &str) {
        let Some((priority, again)) = self.running.remove(group) else { return };
        self.counts[priority as usize] -= 1;
        if let Some(priority) = again {
            self.push(group, priority);
        }
    }

    pub fn is_running(&self, group: &str) -> bool {
        self.running.contains_key(group)
    }

    /// How many are waiting or running at this priority or a more urgent one.
    pub fn crowd(&self, priority: Priority) -> usize {
        self.counts[..=priority as usize].iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::Priority::*;
    use super::*;

    fn started(queue: &mut Queue, width: usize) -> Vec<String> {
        std::iter::from_fn(|| queue.start(width)).map(|turn| turn.group).collect()
    }

    #[test]
    fn edits_go_before_rechecks_and_a_group_waits_once() {
        let mut queue = Queue::default();
        for (group, priority) in [
            ("old", Recheck),
            ("edited", Recheck),
            ("new", Edit),
            ("edited", Edit),
            ("new", Recheck),
        ] {
            queue.push(group, priority);
        }
        assert_eq!(started(&mut queue, 100), ["new", "edited", "old"]);
    }

    #[test]
    fn a_group_never_runs_twice_at_once_and_no_request_is_lost() {
        let mut queue = Queue::default();
        queue.push("a", Edit);
        assert_eq!(started(&mut queue, 100), ["a"]);
        queue.push("a", Recheck);
        assert_eq!(started(&mut queue, 100), [""; 0]);
        queue.finish("a");
        assert_eq!(started(&mut queue, 100), ["a"]);
        queue.finish("a");
        assert_eq!(queue.crowd(Recheck), 0);
    }

    #[test]
    fn rechecks_leave_room_for_edits_within_the_width() {
        let mut queue = Queue::default();
        ["r1", "r2", "r3"].iter().for_each(|group| queue.push(group, Recheck));
        assert_eq!(started(&mut queue, 4), ["r1", "r2"]);
        ["e1", "e2", "e3"].iter().for_each(|group| queue.push(group, Edit));
        assert_eq!(started(&mut queue, 4), ["e1", "e2"]);
    }
}
